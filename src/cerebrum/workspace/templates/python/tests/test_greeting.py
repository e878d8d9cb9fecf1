from app.greeting import greet


def test_greets_by_name() -> None:
    assert greet("Ada") == "Hello, Ada!"


def test_greets_the_world_when_there_is_no_name() -> None:
    assert greet(" ") == "Hello, world!"
