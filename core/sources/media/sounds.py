"""Records of sound files: each whole, or its windows."""

from collections.abc import Iterator

from tfshard.core.media.audio.cutting import pieces_of
from tfshard.core.media.audio.decoding import open_sound
from tfshard.core.media.audio.wav import as_floats, sound_features
from tfshard.core.records.batch import Record
from tfshard.core.sources.media.inputs import Given, opened
from tfshard.core.sources.media.making import Making, under
from tfshard.core.steps.store_media import to_be_stored


def sound_records(key: str, files: list[Given], masks: list[Given], making: Making) -> Iterator[Record]:
    options, notes = making.settings.audio, making.notes
    with opened(files[0], making.settings.folder) as stream, open_sound(stream) as sound:
        rate = options.sample_rate or sound.rate
        for piece in pieces_of(sound, options, notes):
            record = under(key, {"length": piece.length} | ({"offset": piece.offset} if options.hop else {}))
            if making.settings.stores:
                yield record | sound_features(key, piece.samples, rate, notes)
            else:
                notes.declared[key] = to_be_stored("audio")
                yield record | {key: as_floats(piece.samples), f"{key}/sample_rate": rate}
