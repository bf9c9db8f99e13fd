import os
import queue

import numpy as np
import pytest
import tensorflow as tf

import tfshard
from tests.foreign import numbered, write
from tfshard.loading.graphs import traced
from tfshard.loading.order import one_ahead
from tfshard.loading.steps import Share


def batches(dataset):
    return [batch["n"].tolist() for batch in dataset.as_numpy_iterator()]


def flat(dataset):
    return [n for batch in batches(dataset) for n in batch]


def test_without_shuffling_records_come_as_stored_with_their_ids(numbers):
    dataset = numbers.load(10, with_id=True)
    found = list(dataset.as_numpy_iterator())
    assert len(found) == len(dataset) == numbers.steps_per_epoch(10) == 11
    for key in ("n", "record_id"):
        assert np.concatenate([batch[key] for batch in found]).tolist() == list(range(103))


def test_each_epoch_has_every_record_once_in_a_new_order(numbers):
    dataset = numbers.load(10, shuffle=True, epochs=3, with_id=True)
    found = list(dataset.as_numpy_iterator())
    assert len(found) == len(dataset) == 33
    assert all((batch["n"] == batch["record_id"]).all() for batch in found)
    epochs = np.concatenate([batch["n"] for batch in found]).reshape(3, 103)
    assert (np.sort(epochs) == np.arange(103)).all()
    assert len({tuple(epoch) for epoch in epochs}) == 3


def test_a_dataset_of_one_epoch_is_new_each_time_it_is_iterated_and_the_seed_fixes_all_of_them(numbers):
    def run():
        dataset = numbers.load(10, shuffle=True, seed=5)
        return [tuple(flat(dataset)) for _ in range(3)]

    first = run()
    assert first == run()
    assert len(set(first)) == 3
    assert first[0] == tuple(flat(numbers.load(10, shuffle=True, seed=5, epochs=1)))


def test_the_order_depends_on_the_seed_alone(numbers):
    def order(seed):
        return flat(numbers.load(10, shuffle=True, seed=seed, shuffle_bytes="4kB"))

    before = order(1)
    tf.random.set_seed(99)
    try:
        assert order(1) == before != order(2)
    finally:
        tf.random.set_seed(None)
    assert before[:6] == [1, 4, 41, 69, 66, 43]


def test_the_shuffle_buffer_is_bounded_in_bytes(tmp_path):
    split = tfshard.open(
        write(tmp_path / "a.tfrecord", [{"n": n, "pad": bytes(10_000)} for n in range(200)])
    )["train"]
    found = flat(split.load(10, columns="n", shuffle=True, shuffle_bytes=100_000))
    assert found != sorted(found) == list(range(200))
    assert max(n - at for at, n in enumerate(found)) < 10


def test_the_next_epoch_begins_while_this_one_is_used_and_no_later_one_does():
    begun = queue.Queue()

    def epoch(number):
        noted = tf.numpy_function(lambda value: begun.put(int(value)) or value, [number], tf.int64)
        return tf.data.Dataset.from_tensors(noted).repeat(1000)

    elements = iter(one_ahead(tf.data.Dataset.range(5), traced(epoch)))
    assert next(elements) == 0
    assert {begun.get(timeout=60), begun.get(timeout=60)} == {0, 1}
    assert [int(next(elements)) for _ in range(900)] == [0] * 900
    assert begun.empty()


def test_repeat_never_ends_and_says_so(numbers):
    dataset = numbers.load(25, repeat=True, drop_remainder=True)
    assert dataset.cardinality() == tf.data.INFINITE_CARDINALITY
    assert dataset.element_spec["n"].shape == [25]
    assert flat(dataset.take(9)) == list(range(100)) * 2 + list(range(25))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shuffle": True, "shuffle_bytes": 5000},
        {"shuffle": True, "cache": True, "drop_remainder": True},
        {"shuffle": True, "shard": (0, 3)},
    ],
    ids=str,
)
def test_start_step_continues_with_the_batches_of_an_unbroken_run(numbers, options):
    whole = batches(numbers.load(17, seed=3, epochs=3, **options))
    for step in (1, len(whole) // 3, len(whole) - 1):
        resumed = numbers.load(17, seed=3, epochs=3, start_step=step, **options)
        assert batches(resumed) == whole[step:]
        assert len(resumed) == len(whole) - step


def test_start_step_parses_nothing_that_it_skips_and_reads_no_earlier_epoch(tmp_path):
    split = tfshard.open(
        write(tmp_path / "a.tfrecord", [b"\xff not an Example", *({"n": n} for n in range(7))])
    )["train"]
    assert batches(split.load(4, repeat=True, start_step=10**12 + 1).take(1)) == [[3, 4, 5, 6]]


def test_a_start_beyond_the_end_or_with_no_seed_is_refused(numbers):
    with pytest.raises(tfshard.UsageError, match="ends after 11 steps"):
        numbers.load(10, start_step=12)
    with pytest.raises(tfshard.UsageError, match="Give seed="):
        numbers.load(10, start_step=1, shuffle=True)


def test_every_division_into_hosts_is_equal_in_steps_and_loses_nothing_that_it_need_not():
    for records, size, hosts, drop in np.ndindex(40, 6, 5, 2):
        shares = [Share.of(records, size + 1, bool(drop), host, hosts + 1) for host in range(hosts + 1)]
        assert [n for share in shares for n in share.records] == list(range(records))
        for share in shares:
            made = share.used // (size + 1) if drop else -(-share.used // (size + 1)) + share.halved
            assert made == shares[0].steps
            assert share.used == len(share.records) or drop or size == 0 or records <= hosts


@pytest.mark.parametrize(("hosts", "size"), [(3, 17), (7, 4)])
def test_hosts_get_disjoint_shares_and_equal_steps_whatever_their_seeds_and_the_file_count(
    numbers, hosts, size
):
    found = [batches(numbers.load(size, shuffle=True, shard=(host, hosts))) for host in range(hosts)]
    assert {len(each) for each in found} == {numbers.steps_per_epoch(size, hosts=hosts)}
    assert all(0 < len(batch) <= size for each in found for batch in each)
    assert sorted(n for each in found for batch in each for n in batch) == list(range(103))


def test_a_host_that_must_leave_a_record_out_says_so(numbers, caplog):
    assert len(list(numbers.load(shard=(1, 2)))) == 51
    assert "host 1 leaves out one record" in caplog.text


def test_a_strategy_takes_the_dataset_or_gives_its_input_context(numbers):
    context = tf.distribute.InputContext(num_input_pipelines=2, input_pipeline_id=1)
    assert flat(numbers.load(10, shard=context)) == list(range(51, 103))
    strategy = tf.distribute.MirroredStrategy(["CPU:0"])
    with strategy.scope():
        whole = strategy.experimental_distribute_dataset(numbers.load(10, shuffle=True))
        made = strategy.distribute_datasets_from_function(
            lambda given: numbers.load(10, shuffle=True, shard=given)
        )
    for dataset in (whole, made):
        first, second = ([n for batch in dataset for n in batch["n"].numpy()] for _ in range(2))
        assert first != second
        assert sorted(first) == list(range(103))


def test_a_load_that_could_make_no_step_is_refused(numbers):
    with pytest.raises(tfshard.UsageError, match=r"103 records cannot make one step. Use a smaller batch"):
        numbers.load(200, drop_remainder=True, repeat=True)
    with pytest.raises(tfshard.UsageError, match=r"for each of 200 hosts. Use fewer hosts"):
        numbers.load(1, shard=(0, 200))


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_cached_load_needs_its_files_only_once(tmp_path, shuffle):
    dataset = tfshard.open(numbered(tmp_path, [9, 9]))["train"].load(4, cache=True, shuffle=shuffle)
    first = flat(dataset)
    for file in tmp_path.iterdir():
        file.unlink()
    second = flat(dataset)
    assert sorted(first) == sorted(second) == list(range(18))
    assert (first != second) == shuffle


@pytest.mark.parametrize("kept", [0, 5])
def test_a_file_that_is_cut_between_records_during_training_is_an_error(tmp_path, kept):
    dataset = tfshard.open(numbered(tmp_path, [10, 10]))["train"].load(4, shuffle=True)
    path = tmp_path / "train-00001-of-00002"
    os.truncate(path, path.stat().st_size * kept // 10)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"train-00001-of-00002\] \[ends too early"):
        flat(dataset)


def test_an_empty_file_loads_as_no_batches(tmp_path):
    (tmp_path / "a.tfrecord").touch()
    assert list(tfshard.open(tmp_path)["train"].load(4, shuffle=True)) == []
