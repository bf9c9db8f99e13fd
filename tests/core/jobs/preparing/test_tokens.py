import io
import itertools
import json
import random
from pathlib import Path

import numpy as np
import pytest
import sentencepiece

import tfshard
from tests.readback import dataset_bytes, manifest_of, records_of
from tests.words import END, spelled, word_tokenizer
from tfshard import UsageError

TEXTS = ["Hello, world!", "", " naïve café 🙂 ", "two\nlines", "long " * 300, "日本語のテキスト"]


@pytest.fixture
def words(tmp_path):
    return word_tokenizer(tmp_path)


def documents(seed, count=250):
    chance = random.Random(seed)
    return [
        [chance.randrange(2, 500) for _ in range(chance.choice([0, 1, 5, 15, 31, 70]))] for _ in range(count)
    ]


def as_lines(ids, splits=None):
    splits = splits or itertools.repeat("train")
    return "".join(
        json.dumps({"text": spelled(own), "part": split}) + "\n"
        for own, split in zip(ids, splits, strict=False)
    )


def segments_of(record):
    rows = zip(record["segment_ids"], record["input_ids"], record["positions"], strict=True)
    found = [(number, list(own)) for number, own in itertools.groupby(rows, lambda row: row[0])]
    real = [own for number, own in found if number]
    assert [number for number, _ in found] in ([*range(1, len(real) + 1)], [*range(1, len(real) + 1), 0])
    assert all([row[2] for row in own] == list(range(len(own))) for own in real)
    assert all(row == (0, 0, 0) for number, own in found if not number for row in own)
    return [[row[1] for row in own] for own in real]


@pytest.mark.parametrize("name", ["openai-community/gpt2", "google-bert/bert-base-uncased"])
def test_the_ids_are_the_librarys_own(convert, from_hub, name):
    library, rows = from_hub[name], [{"text": text} for text in TEXTS]
    data = convert(rows, tokenize=name)
    wanted = [library.encode(text).ids for text in TEXTS]
    assert [each["input_ids"] for each in records_of(data.path)] == wanted
    assert (data["train"].tokens, data.vocabulary_sizes) == (
        sum(map(len, wanted)),
        {"input_ids": library.get_vocab_size()},
    )
    assert data.preprocess(rows[0])["input_ids"].tolist() == wanted[0]

    cut = convert(rows, tokenize=f"{data.path}/tokenizer.json", max_tokens=8, keep_text=True)
    kept = library.encode("", add_special_tokens=True).ids[1:]
    assert cut["train"][4]["input_ids"].tolist() == wanted[4][: 8 - len(kept)] + kept
    assert manifest_of(cut.path)["repairs"] == {
        "texts cut to --max-tokens": sum(len(each) > 8 for each in wanted)
    }
    assert (cut["train"][0]["text"], cut.recipe["tokenize"]) == (TEXTS[0], "tokenizer.json")

    end = library.token_to_id("[SEP]" if "bert" in name else "<|endoftext|>")
    stream = [
        token
        for each in records_of(convert(rows, tokenize=name, pack=16).path)
        for own in segments_of(each)
        for token in own
    ]
    assert stream == [
        token for text in TEXTS for token in [*library.encode(text, add_special_tokens=False).ids, end]
    ]


def test_a_sentencepiece_model(convert, tmp_path):
    model, lines = io.BytesIO(), [spelled(own) for own in documents(0) if own]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=model, vocab_size=60, minloglevel=2
    )
    (path := tmp_path / "spm.model").write_bytes(model.getvalue())
    library, text = sentencepiece.SentencePieceProcessor(str(path)), "\n".join(lines[:20]) + "\n"
    assert [
        each["input_ids"] for each in records_of(convert(text, "a.txt", tokenize=path).path)
    ] == library.encode(lines[:20])
    data = convert(text, "a.txt", tokenize=path, special_tokens=True)
    assert [each["input_ids"] for each in records_of(data.path)] == library.encode(
        lines[:20], add_bos=True, add_eos=True
    )
    assert Path(data.path, "tokenizer.model").read_bytes() == model.getvalue()


@pytest.mark.parametrize(("seed", "length"), [(0, 2), (1, 16), (2, 32), (3, 700), (4, 100_000)])
def test_a_split_is_one_stream_of_tokens_with_padding_only_at_its_end(convert, finely, words, seed, length):
    ids, splits = documents(seed), random.Random(seed).choices(["train", "test", "rare"], [20, 5, 1], k=250)
    data = convert(as_lines(ids, splits), "a.jsonl", tokenize=words, pack=length, split_column="part")
    assert (data.inputs.read, data.inputs.converted) == (250, 250)
    for name in set(splits):
        wanted = [
            token for own, split in zip(ids, splits, strict=True) if split == name for token in [*own, END]
        ]
        records = records_of(data.path, name)
        segments = [own for record in records for own in segments_of(record)]
        assert list(itertools.chain(*segments)) == wanted
        assert all(END not in own[:-1] for own in segments)
        assert all(own[-1] == END for record in records for own in segments_of(record)[:-1])
        assert ({len(each["input_ids"]) for each in records}, len(records)) == (
            {length},
            -(-len(wanted) // length),
        )
        assert data[name].tokens == len(wanted)


@pytest.mark.parametrize("seed", range(3))
def test_whole_documents_are_cut_only_if_they_are_longer_than_a_record(convert, finely, words, seed):
    ids = [[*own, END] for own in documents(seed)]
    data = convert(
        as_lines(own[:-1] for own in ids), "a.jsonl", tokenize=words, pack=32, pack_mode="whole", drop="part"
    )
    records = records_of(data.path)
    wanted = [own[start : start + 32] for own in ids for start in range(0, len(own), 32)]
    assert sorted(own for record in records for own in segments_of(record)) == sorted(wanted)
    assert data["train"].tokens == sum(map(len, ids)) > 0.9 * 32 * len(records)


def test_packing_gives_the_same_bytes_on_any_runner(convert, finely, words, planned_by_workers):
    options = {"tokenize": words, "pack": 64, "split": "train=0.9,test=0.1", "dedupe": True, "shuffle": True}
    made = [
        dataset_bytes(convert(as_lines(documents(0)), "a.jsonl", **options, **more).path)
        for more in ({"workers": 1}, {"workers": 3}, planned_by_workers)
    ]
    assert made[0] == made[1] == made[2]


def lower(row):
    return {"text": row["text"].lower()}


def test_rejects_filtered_rows_and_steps_are_accounted_for(convert, words):
    text = '{"text": "W5 W6"}\n{broken\n{"text": "w7"}\n{"text": "w7"}\n'
    data = convert(text, "a.jsonl", steps=[lower], tokenize=words, pack=4, dedupe=True)
    assert [each["input_ids"] for each in records_of(data.path)] == [[5, 6, END, 7], [END, 0, 0, 0]]
    assert manifest_of(data.path)["inputs"] == {"read": 4, "converted": 2, "rejected": 1, "filtered": 1}
    assert '"line": 2' in Path(data.path, "_meta/rejected.jsonl").read_text()


def test_supervised_gives_the_next_tokens(convert, words):
    split = convert("w5 w6\nw7\n", "a.txt", tokenize=words, pack=4)["train"]
    ((inputs, targets),) = split.load(2, supervised=True)
    assert (inputs.numpy().tolist(), targets.numpy().tolist()) == (
        [[5, 6, END], [END, 0, 0]],
        [[6, END, 7], [-1, -1, -1]],
    )
    inputs, _ = next(iter(split.load(supervised=True, columns=["input_ids", "positions"])))
    np.testing.assert_array_equal(inputs["positions"], [0, 1, 2])


def test_token_counts_follow_resharding_and_nights(words, tmp_path):
    def counted(path):
        return {
            name: (split.tokens, sum(len(row["input_ids"]) for row in split))
            for name, split in tfshard.open(path).items()
        }

    (tmp_path / "in").mkdir()
    for number in range(5):
        (tmp_path / f"in/{number}.jsonl").write_text(as_lines(documents(number, 20)))
    (recipe := tmp_path / "r.toml").write_text(f'source = "in"\noutput = "out"\ntokenize = "{words}"\n')
    tfshard.nightly(recipe)
    Path(words).unlink()
    (tmp_path / "in/1.jsonl").write_text(as_lines(documents(9, 30)))
    assert not tfshard.nightly(recipe)["rebuilt"]
    for at, options in enumerate([{}, {"split": "train=0.5,test=0.5"}, {"where": "len(input_ids) > 5"}]):
        tfshard.reshard(tmp_path / "out", tmp_path / f"copy{at}", **options)
        assert all(said == real for said, real in counted(tmp_path / f"copy{at}").values())


def test_nightly_packs_everything_again_when_anything_changes(words, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.txt").write_text("w5 w6\n")
    (recipe := tmp_path / "r.toml").write_text(
        f'source = "in"\noutput = "out"\ntokenize = "{words}"\npack = 5\n'
    )
    tfshard.nightly(recipe)
    assert tfshard.nightly(recipe)["status"] == "unchanged"
    (tmp_path / "in/b.txt").write_text("w7\n")
    assert "depends on all inputs" in tfshard.nightly(recipe)["reason"]
    assert tfshard.nightly(recipe, shards=1)["inputs"]["converted"] == 2
    assert [row["input_ids"].tolist() for row in tfshard.open(tmp_path / "out")["train"]] == [
        [5, 6, END, 7, END]
    ]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, "The columns of text are a, b. Name it with --text-column"),
        ({"text_column": "a", "pack": 8, "end_token": "<x>"}, "no token of this tokeniser"),
        ({"text_column": "a", "pack": 8, "label": "b"}, "Leave out --label"),
        ({"tokenize": "./nowhere.json"}, "there is no tokeniser at"),
        ({"tokenize": __file__}, "the tokeniser cannot be read"),
        ({"tokenize": None, "pack": 8}, "--pack is for --tokenize"),
    ],
)
def test_what_cannot_be_tokenised_is_refused(convert, words, options, said):
    with pytest.raises(UsageError, match=said):
        convert("a,b,n\nw2,w3,1\n", **{"tokenize": words} | options)


def test_lists_that_are_only_named_like_packed_tokens_keep_their_label(convert):
    row = {"input_ids": [5, 6], "segment_ids": [1, 1], "positions": [0, 1], "y": 1}
    ((inputs, labels),) = convert([row], label="y")["train"].load(1, supervised=True)
    assert (inputs["input_ids"].numpy().tolist(), labels.numpy().tolist()) == ([[5, 6]], [1])
