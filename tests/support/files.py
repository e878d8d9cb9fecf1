"""Writing a small tree of files."""


def write_files(folder, files):
    """Each is text or bytes, by its path in the folder. One given as None is deleted."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            (folder / name).unlink()
        else:
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder
