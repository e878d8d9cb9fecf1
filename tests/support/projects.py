"""Small real repositories, and a model's calls of tools."""

import subprocess

from tests.support.provider import Answer


def git(folder, *args):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    return subprocess.check_output(["git", *identity, *args], cwd=folder, text=True).strip()


def repository(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "init", "-qb", "main")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Start")
    return str(folder)


def calls(tool, **arguments):
    return Answer(calls=[(tool, arguments)])


def writes(path, content):
    return calls("write_file", path=path, content=content)
