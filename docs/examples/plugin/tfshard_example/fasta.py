from collections.abc import Iterator

import tfshard


class Fasta(tfshard.Source):
    """Reads sequences, each under a line such as `>P01308 hormone`."""

    files = ("*.fasta", "*.fa")
    version = "1"

    def scan(self, path: str) -> Iterator[tfshard.Input]:
        with open(path, "rb") as stream:
            for line in stream:
                if line.startswith(b">"):
                    name, _, family = line[1:].decode().strip().partition(" ")
                    yield tfshard.Input(name, data=(path, stream.tell()), label=family or None)

    def read(self, input: tfshard.Input) -> dict:
        path, start = input.data
        letters = []
        with open(path, "rb") as stream:
            stream.seek(start)
            while (line := stream.readline()) and not line.startswith(b">"):
                letters.append(line.strip().decode("ascii"))
        if not any(letters):
            raise tfshard.Rejected("no sequence")
        return {"name": input.key, "sequence": "".join(letters)}
