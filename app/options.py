"""The keywords of the jobs, for editors and type checkers. `make generated` writes this from their declarations."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from tfshard.core.media.decoders import Decoder
from tfshard.core.sources.public import Source

Path = str | os.PathLike[str]
ExportFormat = Literal["images", "coco", "yolo", "parquet", "tfds", "arrayrecord"]


class ExportArguments(TypedDict, total=False):
    workers: int | None
    """Workers of a local run. Default: all cores."""
    temp_dir: Path | None
    """Where records are staged. Default: inside the output, or in the cache folder if one machine writes to a
    bucket.
    """
    lock_timeout: float | str | None
    """How long to wait for another job that is writing to the output. Default: do not wait."""
    runner: str | None
    """The Beam runner, such as FlinkRunner or DataflowRunner. Its other options go after --. Default:
    DirectRunner.
    """
    project: str | None
    """Dataflow's Google Cloud project. Default: none."""
    region: str | None
    """Dataflow's region. Default: none."""
    temp_location: str | None
    """A gs:// folder for Dataflow's own files. Default: none."""
    wait: bool | None
    """Wait until a cluster's job has ended. Default: on."""
    beam_options: str | Sequence[str] | None
    """Beam's own options. On the command line they are the words after --. Default: none."""


class _WritingArguments(ExportArguments, total=False):
    overwrite: bool | None
    """Replace the dataset that is in the output folder. Default: off."""
    max_rejected: int | str | None
    """Fail when more inputs than this are rejected: a number, or a share such as 5%. Default: 1% of the
    inputs, but at least 10 and at most 10,000; with --download, 50%.
    """
    shards: int | None
    """Shards in each split; fewer if it has fewer records. Default: by size."""
    shard_size: int | str | None
    """The size to aim for on disk. Default: 128MB."""
    equal_shards: bool | None
    """Balance shards by records, to within one, instead of by bytes. Default: off."""
    compression: Literal["gzip", "none"] | None
    """How shards are compressed. Default: gzip."""
    level: Literal["fastest", "fast", "balanced", "small", "smallest"] | None
    """How hard gzip works. Default: fast."""
    split: str | Mapping[str, float] | Sequence[str | tuple[str, float]] | None
    """Shares such as train=0.9,validation=0.1. They divide the inputs that name no split, or name train.
    Default: everything in train.
    """
    folds: int | None
    """Divide train into the splits fold0, fold1, ... for cross-validation. Default: none."""
    split_column: str | None
    """The column that names each input's split. Default: none."""
    key: str | None
    """The column whose value decides the split. Default: the file's name, or the row's content."""
    group_by: str | None
    """Keep a group in one split: a column, or a regular expression on the image's file name. Default: none."""
    stratify: bool | None
    """Give each class exact shares. Records may then change split when data is added. Default: off."""
    split_like: Path | None
    """Put each group in the split where this dataset has it. Its own --group-by or --key is the default.
    Default: none.
    """
    shuffle: bool | None
    """Shuffle all records. Default: labelled images are shuffled, rows keep their order."""
    seed: int | None
    """Seeds the splits and the shuffle. Default: 0."""
    where: str | None
    """Keep the records for which this SQL condition holds, such as "fare > 0 AND city = 'Oslo'". Default: all
    records.
    """
    keep_classes: str | Sequence[str | int] | None
    """Keep only these classes. Default: all classes."""
    drop_classes: str | Sequence[str | int] | None
    """Leave out these classes. Default: none."""
    rename_classes: str | Mapping[str, Any] | Sequence[str | tuple[str, Any]] | None
    """Rename classes. Those that get the same name become one. Default: none."""
    drop_empty: bool | None
    """Leave out the records that have no box, label or masked pixel left. Default: off."""
    merge_classes: bool | None
    """Where datasets number their classes differently, match the classes by name. Default: off."""
    dedupe: bool | None
    """Keep one of each set of equal records: one that is held out, or else the first. Default: off."""
    dedupe_by: str | Sequence[str] | None
    """As --dedupe, for records that are equal in these columns; image means the picture. Default: none."""


class ReshardArguments(_WritingArguments, total=False):
    label: str | None
    """The feature that holds the label. Default: detected."""


class ConvertArguments(_WritingArguments, total=False):
    preset: Literal["fundus", "object-detection-api"] | None
    """Start from ready-made steps and options."""
    crop_circle: bool | None
    """Finds the disc of a fundus photograph and crops a square around it, padded where the frame cuts it."""
    crop_circle_min_radius: float | None
    """The smallest radius, as a share of the shorter side. Default: 0.2."""
    crop_circle_max_radius: float | None
    """The largest radius, as a share of the shorter side. Default: 1.0."""
    crop_circle_margin: float | None
    """Room around the disc, as a share of its radius. Below 0 trims the rim. Default: 0.0."""
    crop_circle_mask: bool | None
    """Black out everything outside the disc. Default: off."""
    crop_circle_on_miss: Literal["keep", "reject"] | None
    """What becomes of an image in which no disc is found. Default: keep."""
    hough_circles: bool | None
    """Stores the centre and radius of every circle in an image, and leaves the pixels alone."""
    hough_circles_min_radius: float | None
    """The smallest radius, as a share of the shorter side. Default: 0.02."""
    hough_circles_max_radius: float | None
    """The largest radius, as a share of the shorter side. Default: 0.5."""
    hough_circles_min_distance: float | None
    """The least distance between two centres, as a share of the shorter side. Default: 0.02."""
    hough_circles_roundness: float | None
    """How perfect a circle must be, between 0 and 1. Default: 0.8."""
    hough_circles_edge_threshold: float | None
    """Canny's upper threshold. Lower finds fainter circles. Default: 150.0."""
    resize: int | str | tuple[int, int] | None
    """Resizes images, always anti-aliased. Masks, boxes and keypoints follow. One number for a square, or
    WIDTHxHEIGHT. In Python and TOML, a pair is (height, width).
    """
    resize_mode: Literal["stretch", "fit", "pad", "crop", "shorter"] | None
    """stretch to the size; fit inside it; pad with black after fitting; crop the centre after covering it; or
    bring the shorter side to it. Default: stretch.
    """
    resize_enlarge: bool | None
    """Scale up images that are smaller than the size. Default: on."""
    clahe: bool | None
    """Equalises local contrast (CLAHE), by default in lightness only, so that colours keep their hue."""
    clahe_clip_limit: float | None
    """The limit on contrast, as in OpenCV; 0 for none. Default: 2.0."""
    clahe_tiles: int | str | tuple[int, int] | None
    """The grid of tiles: one number, or COLUMNSxROWS. Default: 8."""
    clahe_channel: Literal["lightness", "green", "gray"] | None
    """What to equalise. green and gray give an image of that one channel. Default: lightness."""
    grayscale: bool | None
    """Turns images into one grey channel."""
    subtract_local_mean: bool | None
    """Evens out the lighting, as Ben Graham did for fundus photographs: 4 * (image - blurred) + 128."""
    subtract_local_mean_sigma: float | None
    """The standard deviation of the Gaussian blur, in pixels. Default: 10.0."""
    tile: int | str | tuple[int, int] | None
    """Cuts each image into tiles, which stay in its split. Masks, boxes and keypoints follow. One number for a
    square, or WIDTHxHEIGHT. In Python and TOML, a pair is (height, width).
    """
    tile_overlap: float | None
    """What neighbours share: in pixels, or below 1 as a share of the tile. Default: 0.0."""
    tile_min_visible: float | None
    """Keep a box in a tile that has at least this share of its area. Default: 0.25."""
    tile_keep_empty: bool | None
    """Keep the tiles that have no box and no masked pixel. Default: on."""
    step: str | Callable[..., Any] | None
    """Run your own function on each record, on all cores. The function: MODULE:FUNCTION or FILE.py:FUNCTION."""
    step_version: str | None
    """Any text that you change when the function changes. With it, an earlier run's work is reused. Default:
    work is never reused.
    """
    batch_step: str | Callable[..., Any] | None
    """Run your own function on each batch of rows, Arrow in and Arrow out. The function: MODULE:FUNCTION or
    FILE.py:FUNCTION.
    """
    batch_step_version: str | None
    """Any text that you change when the function changes. With it, an earlier run's work is reused. Default:
    work is never reused.
    """
    format: str | Source | type[Source] | None
    """The kind of source: a built-in one, an installed one, or FILE.py:CLASS. Default: detected."""
    files: str | Sequence[str] | None
    """Take only the files whose paths end like this, such as '*.wav'. Default: the images, or what the decoder
    takes.
    """
    decoder: str | Decoder | type[Decoder] | Callable[[bytes], Any] | None
    """Your own function from a file's bytes to an array, a Pillow image or a dict; or an installed decoder.
    Default: none.
    """
    decoder_version: str | int | None
    """Any text that you change when the decoder changes. With it, an earlier run's work is reused. Default:
    the decoder's own, or else work is never reused.
    """
    decoder_timeout: float | str | None
    """Reject a file whose decoder makes no progress for this long. Default: 120s, and never for your own
    decoder.
    """
    label: str | None
    """The column that holds the label. Default: none."""
    classes: str | Sequence[str | int] | None
    """The class names, in the order of their ids: from 0, or from 1 for objects. Labels are numbered by their
    text after the steps, and an input with another name is rejected. Default: those of the source.
    """
    root: Path | None
    """The folder that relative image paths start from. Default: the folder of the file that lists them."""
    skip_missing: bool | None
    """Count an image that a list names and that is not there, and do not reject it. Default: off."""
    limit: int | None
    """Read only the first N inputs. Default: none."""
    columns: str | Sequence[str] | None
    """The columns to keep. Here and below, C1..C26 is a range of columns and C* a pattern. Default: all."""
    drop: str | Sequence[str] | None
    """Columns to leave out. Default: none."""
    rename: str | Mapping[str, Any] | Sequence[str | tuple[str, Any]] | None
    """Store a column under another name. Default: none."""
    type: str | Mapping[str, Any] | Sequence[str | tuple[str, Any]] | None
    """Read columns as one of int, float, float64, bool, text, date, timestamp. A row whose value does not fit
    is rejected. Default: detected.
    """
    lists: str | Mapping[str, Any] | Sequence[str | tuple[str, Any]] | None
    """Split the cells of columns into lists. Default: none."""
    missing: str | Sequence[str] | None
    """More words that stand for no value in delimited text, such as ? or -999. Default: an empty cell; among
    numbers also NA, N/A, NaN, null and None.
    """
    fill: str | Mapping[str, Any] | Sequence[str | tuple[str, Any]] | None
    """Store a value in place of missing ones. Default: none."""
    log1p: str | Sequence[str] | None
    """Store log(1 + x), and -log(1 - x) for a negative x. Default: none."""
    hash_buckets: str | Mapping[str, Any] | Sequence[str | tuple[str, Any]] | None
    """Store a bucket from 0 to N - 1, as tf.strings.to_hash_bucket_fast gives it. Default: none."""
    sheet: str | int | None
    """The sheet of a workbook: its name, or its number from 1. Default: the first."""
    table: str | None
    """The table or view of a SQLite file. Default: its only table."""
    query: str | None
    """A SELECT whose rows are read from a SQLite file. Default: none."""
    rows: str | None
    """The key of a JSON object whose list holds the rows; data/items for a nested one. Default: none."""
    delimiter: str | None
    """The character between cells. Default: detected."""
    encoding: str | None
    """The encoding of text files. Default: detected."""
    header: bool | None
    """Whether the first row names the columns. Default: detected."""
    names: str | Sequence[str] | None
    """The names of all the columns, in order; I1..I13 counts up. Default: the header, or column1, column2,
    ....
    """
    skip_rows: int | None
    """Lines to skip at the top of each file. Default: title rows are detected."""
    quotes: bool | None
    """Whether double quotes enclose cells. Default: detected."""
    decimal: str | None
    """The decimal mark. When it is given, the other mark may group thousands. Default: detected."""
    max_record_size: int | str | None
    """Stop at a line or row that is longer than this. Default: 256MB."""
    class_folder: Literal["first", "last", "none"] | None
    """Which of an image's folders, below any split folder, names its class. Default: first."""
    image_column: str | Sequence[str] | None
    """The columns that hold images or their paths. Default: detected."""
    label_separator: str | None
    """What separates several labels in one cell. Default: one label a cell."""
    mask_folder: Path | None
    """The folder or archive of segmentation masks, each named like its image. Default: found by the names of
    folders and files.
    """
    mask_column: str | None
    """The column that holds segmentation masks or their paths. Default: detected."""
    mask_colors: Path | Mapping[str, Any] | Sequence[str | tuple[str, Any]] | None
    """The class of each colour or grey level in the masks, such as leaf=#c8285a or road=255; or a file that
    lists them. Black is the background unless it is named. Default: from a label map beside the masks.
    """
    plain_folders: bool | None
    """Take every image as an input: no folder or name means masks, or pictures that a tool has made. Default:
    off.
    """
    sidecars: str | Sequence[str] | None
    """Which files that share an image's name to store with it: all, none, or their endings. Default: txt, cls
    and json.
    """
    image_format: Literal["auto", "jpeg", "png", "raw"] | None
    """How images are stored. auto passes a file that needs no change through untouched; otherwise it keeps
    photographs as JPEG, lossless files as PNG and arrays raw. Default: auto.
    """
    quality: int | None
    """JPEG quality, 1 to 100. Giving it also re-encodes the JPEGs that need no change. Default: 95."""
    layout: Literal["standard", "raw", "sequence"] | None
    """Feature names: standard is image/encoded and its kin; raw is image_raw, height, width, depth and label,
    with raw pixels unless --image-format says otherwise. sequence writes SequenceExamples, in which each
    list is a feature list. Default: standard.
    """
    channels: Literal[1, 3] | None
    """Store every image as grey (1) or RGB (3). Default: as in each file."""
    bit_depth: Literal[8, 16] | None
    """Bits per channel. Files of the other depth are scaled to it. Default: 8."""
    background: str | None
    """What shows through transparent pixels: white, black or #RRGGBB. Default: white."""
    max_pixels: int | None
    """Reject a larger image without decoding it. Default: 250000000."""
    bands: str | int | Sequence[int] | None
    """Which bands to keep, counted from 1 and in this order, or all. A TIFF's values are then never scaled,
    its alpha is a band like any other, and so are its pages. Default: every band that is not alpha.
    """
    window: str | tuple[float, float] | None
    """The range of DICOM or NIfTI values that runs from black to white. file takes each DICOM file's own, and
    none keeps the real values. Default: file for DICOM images, none for volumes.
    """
    dtype: Literal["uint8", "int16", "uint16", "int32", "float32", "float64"] | None
    """Store images and volumes as raw values of this type, without scaling them. Default: as in each file."""
    series: bool | None
    """Make one volume of each DICOM series in a folder, and of each file that has several frames. Default:
    off.
    """
    dicom_tags: str | Sequence[str] | None
    """The DICOM tags to store, by keyword, such as Modality,PatientAge. Default: none."""
    slices: Literal["axial", "coronal", "sagittal"] | None
    """Make an image of each slice of a NIfTI volume. Default: whole volumes."""
    max_voxels: int | None
    """Reject a larger volume without decoding it. Default: 200000000."""
    sample_rate: int | None
    """Resample to this many samples a second. Default: as in each file."""
    mono: bool | None
    """Store the mean of the channels. Default: off."""
    duration: float | None
    """Give every record this length, by cutting off the end or padding it with silence. Default: the whole
    file.
    """
    hop: float | None
    """Cut each file into windows of --duration that start this far apart. Default: one record a file."""
    max_samples: int | None
    """Reject a file that would put more samples into one record, without decoding it. Default: 100000000."""
    frames: int | None
    """Take this many frames, evenly spread from the first to the last. Default: every frame."""
    fps: float | None
    """Take this many frames a second. Default: every frame."""
    clip_frames: int | None
    """Cut the frames that were taken into clips of this many, each a record. Default: one record a video."""
    clip_stride: int | None
    """How many of those frames lie between the starts of two clips. Default: a clip's length."""
    max_frames: int | None
    """Reject a video that would put more frames into one record, without decoding it. Default: 10000."""
    download: bool | None
    """Fetch the files whose http or https addresses a list gives. Default: off."""
    checksum_column: str | None
    """The column with each file's MD5, SHA-1, SHA-256 or SHA-512, in hex or Base64. Default: none."""
    download_connections: int | None
    """How many downloads each worker has under way. Default: 128."""
    download_per_host: int | None
    """How many downloads one machine has under way from one host. Default: 16."""
    download_timeout: float | str | None
    """The longest that one try may take. Default: 30s."""
    download_retries: int | None
    """How often to try again after a fault that may pass. Default: 2."""
    download_max_size: int | str | None
    """Reject a larger file. Default: 32MB."""
    allow_private_addresses: bool | None
    """Also fetch from this machine and from private networks. Only for a list that you trust. Default: off."""
    box_format: (
        Literal["xyxy", "yxyx", "xywh", "center_xywh", "rel_xyxy", "rel_yxyx", "rel_xywh", "rel_center_xywh"]
        | None
    )
    """How the source writes a box: in pixels, or with rel_ from 0 to 1. Default: that of COCO, VOC, YOLO or
    the CSV's header; dicts must state it.
    """
    box_frame: Literal["upright", "stored"] | None
    """Whether the boxes of an EXIF-rotated image were drawn on it upright, or as it is stored. Default: as the
    stated size tells, else upright.
    """
    annotation_keys: str | Mapping[str, Any] | Sequence[str | tuple[str, Any]] | None
    """Your keys or columns for image_path, gt_boxes, class_ids, keypoints, angle, radians, width, height,
    source_id, such as image_path=file,gt_boxes=bbox. none turns a role off. Default: those names.
    """
    label_map: Path | None
    """The classes and their ids: a label_map.pbtxt, a data.yaml, or one name a line. Default: from the
    annotations.
    """
    masks: bool | None
    """Store a mask for each object, from its polygons or run lengths. Default: off."""
    vocabulary: str | Sequence[str] | None
    """Store each value's id, from 0 for the most frequent. Unknown values get the last ids. Default: none."""
    vocabulary_size: int | None
    """Keep at most this many values in each vocabulary. Default: all."""
    vocabulary_min_count: int | None
    """Keep only values that occur this often. Default: 1."""
    unknown_buckets: int | None
    """How many more ids there are, for unknown and missing values. Default: 1."""
    standardize: str | Sequence[str] | None
    """Store (x - mean) / standard deviation. Default: none."""
    quantile_buckets: str | Mapping[str, Any] | Sequence[str | tuple[str, Any]] | None
    """Store which of N equally filled ranges a number is in. Default: none."""
    impute: str | Mapping[str, Any] | Sequence[str | tuple[str, Any]] | None
    """Store the mean, median or mode in place of missing values. Default: none."""
    fitted_from: Path | None
    """Reuse this dataset's column options, fits and tokeniser, and fit nothing. Default: none."""
    tokenize: Path | None
    """Store input_ids in place of the text: with a tokeniser of the Hugging Face hub, a tokenizer.json, or a
    SentencePiece model. Default: none.
    """
    text_column: str | None
    """The column to tokenise. Default: text, or the only column of text."""
    keep_text: bool | None
    """Store the text beside its ids. Default: off."""
    special_tokens: bool | None
    """Whether the tokeniser adds its own, such as [CLS] and [SEP]. Default: as its library does, and none with
    --pack.
    """
    max_tokens: int | None
    """Cut each text to this many tokens, special ones included. Default: all."""
    pack: int | None
    """Join the documents into records of exactly N tokens. Default: none."""
    pack_mode: Literal["stream", "whole"] | None
    """stream lets a document run on into the next record; whole keeps it in one if it fits. Default: stream."""
    end_token: str | None
    """The token that follows each packed document. Default: the tokeniser's own."""
    split_by_time: str | None
    """Give train the earliest rows, by the shares of --split or the times of --split-at. Default: none."""
    split_at: str | Mapping[str, Any] | Sequence[str | tuple[str, Any]] | None
    """When each later split begins, as in validation=2024-01-01,test=2024-07-01. Default: none."""
    sequences_by: str | None
    """Gather the rows that share this column's value into one record of lists. Default: none."""
    order_by: str | None
    """The time or number that orders a sequence. Default: that of --split-by-time, or the order of the source."""
    max_sequence_length: int | None
    """Keep the latest N rows of a sequence. Default: all."""
    leave_last_out: str | Sequence[str] | None
    """Hold out a sequence's last row for each of these splits, as in validation,test. Default: none."""


class NightlyArguments(ConvertArguments, total=False):
    source: Any
    """Replaces the recipe's source."""
    output: Any
    """Replaces the recipe's output."""
    steps: Any
    """Replaces the recipe's steps."""
    keep: int | None
    """How many of the newest versions are kept. Default: 3."""
    grace: float | str | None
    """An older version is kept for this long after it was superseded, for the jobs that still read it.
    Default: 48h.
    """
    max_shrink: float | str | None
    """Stop if the source has lost more than this share of its inputs. Default: 0.25."""
    reshuffle_at: float | str | None
    """Shuffle all records once those added since the last full shuffle pass this share. Default: never."""
    rebuild: bool | None
    """Convert everything, even if nothing seems to have changed. Default: off."""
    refit: bool | None
    """Fit the transforms again, and fetch the tokeniser again. Until then they are kept. Default: off."""
    dry_run: bool | None
    """Say what would be done, and write nothing. Default: off."""
