"""Masks on disk, as safetensors. `docs/masks.md` describes the format.

A file holds only what the masks are built from, so it does not depend on how they are laid out.
"""

import hashlib
import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from vllm_hangul_bias.categories import mask_file_v1
from vllm_hangul_bias.categories.alphabet import alphabet_of
from vllm_hangul_bias.categories.character_kinds import UnicodeData
from vllm_hangul_bias.categories.masks import Masks, build_masks
from vllm_hangul_bias.categories.names import ID_LIST, PARTS
from vllm_hangul_bias.files import write_atomically
from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary

FORMAT = "hangul-bias-masks"
VERSION = 2
_REBUILD = "Write it again with `hangul-bias masks MODEL -o FILE`."

Tensors = dict[str, np.ndarray]


def save_masks(masks: Masks, path: str | Path) -> None:
    """Write a mask file, whole or not at all. Equal masks give equal bytes."""
    vocabulary, unicode = masks.vocabulary, masks.alphabet.unicode
    run_starts = np.flatnonzero(np.diff(unicode.category, prepend=-1))
    lists = sorted(filter(ID_LIST.fullmatch, masks.token_categories))
    numbers = {
        "run_category": unicode.category[run_starts],
        "run_length": np.diff(run_starts, append=len(unicode.category)),
        **unicode.parts,
        **{name: np.flatnonzero(masks.mask(name)) for name in lists},
    }
    tensors = {
        "token_bytes": vocabulary.data,
        "token_offsets": vocabulary.offsets,
        "token_is_control": vocabulary.is_control,
        **{name: values.astype(np.int32) for name, values in numbers.items()},
    }
    metadata = {
        "format": FORMAT,
        "version": str(VERSION),
        "fingerprint": vocabulary.fingerprint,
        "categories": json.dumps(unicode.names),
    }
    metadata["checksum"] = _checksum(tensors, metadata)
    write_atomically(path, _with_sorted_header(safetensors.numpy.save(tensors, metadata)))


def load_masks(path: str | Path, vocabulary: Vocabulary | None = None) -> Masks:
    """Read a mask file. Raises ValueError if it is damaged, or not for `vocabulary`."""
    tensors, metadata = _read(Path(path))
    if vocabulary and vocabulary.fingerprint != metadata["fingerprint"]:
        raise ValueError(
            f"The mask file {path} was made for another tokenizer (one of "
            f"{len(tensors['token_is_control']):,} ids; this one has {len(vocabulary):,}). "
            f"{_REBUILD}"
        )
    unicode, id_lists = _READERS[metadata["version"]](tensors, metadata)
    return build_masks(vocabulary or _stored_vocabulary(tensors), id_lists, alphabet_of(unicode))


def _read_pinned(
    tensors: Tensors, metadata: dict[str, str]
) -> tuple[UnicodeData, dict[str, list[int]]]:
    unicode = UnicodeData(
        tuple(json.loads(metadata["categories"])),
        tensors["run_category"].astype(np.int16).repeat(tensors["run_length"]),
        {name: tensors[name] for name in PARTS},
    )
    lists = sorted(filter(ID_LIST.fullmatch, tensors))
    return unicode, {name.removeprefix("ids."): tensors[name].tolist() for name in lists}


_READERS = {"1": mask_file_v1.read_pinned, "2": _read_pinned}


def _read(path: Path) -> tuple[Tensors, dict[str, str]]:
    if not path.is_file():
        raise ValueError(f"There is no mask file at {path}.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise ValueError(f"{path} is a safetensors file, but not a mask file.")
            if metadata.get("version") not in _READERS:
                raise ValueError(
                    f"The mask file {path} has format version {metadata.get('version')!r}, and "
                    f"this release reads versions up to {VERSION}. Upgrade vllm-hangul-bias."
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError) as error:
        raise ValueError(f"{path} is cut short or not a mask file ({error}). {_REBUILD}") from None
    if metadata.pop("checksum", None) != _checksum(tensors, metadata):
        raise ValueError(f"The mask file {path} is damaged: its checksum is wrong. {_REBUILD}")
    return tensors, metadata


def _checksum(tensors: Tensors, metadata: dict[str, str]) -> str:
    """A flipped bit would otherwise change verdicts, and nothing would show it."""
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, tensor.dtype.str, tensor.shape]).encode())
        digest.update(tensor.tobytes())
    return digest.hexdigest()


def _with_sorted_header(content: bytes) -> bytes:
    """safetensors writes its metadata in another order on every run."""
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.dumps(
        json.loads(content[8:end]), sort_keys=True, separators=(",", ":"), ensure_ascii=False
    )
    return content[:8] + header.encode().ljust(end - 8) + content[end:]


def _stored_vocabulary(tensors: Tensors) -> Vocabulary:
    data = tensors["token_bytes"].tobytes()
    tokens = [data[start:stop] for start, stop in pairwise(tensors["token_offsets"].tolist())]
    return Vocabulary(tokens, frozenset(np.flatnonzero(tensors["token_is_control"]).tolist()))
