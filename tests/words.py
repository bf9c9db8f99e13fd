"""A tokeniser that needs no hub: the word wN has the id N."""

END = 1


def word_tokenizer(folder, size=500):
    from tokenizers import Tokenizer, models, pre_tokenizers

    vocabulary = {"[UNK]": 0, "</s>": END} | {f"w{number}": number for number in range(2, size)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(folder / "words.json")
    return str(folder / "words.json")


def spelled(ids):
    return " ".join(f"w{number}" for number in ids)
