"""What the names of files and folders say."""


def stem(path: str) -> str:
    name = path.rpartition("/")[2]
    return name.rpartition(".")[0] or name


def is_absolute(path: str) -> bool:
    """Also on the machine that the annotations came from."""
    return path[:1] in ("/", "~") or path[1:3] == ":/" or "://" in path
