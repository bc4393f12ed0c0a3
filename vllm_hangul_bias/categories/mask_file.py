"""Masks on disk, as safetensors. `docs/masks.md` describes the format."""

import hashlib
import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from vllm_hangul_bias.categories.alphabet import Alphabet
from vllm_hangul_bias.categories.masks import Masks
from vllm_hangul_bias.files import write_atomically
from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary

FORMAT = "hangul-bias-masks"
VERSION = 1
_REBUILD = "Write it again with `hangul-bias masks MODEL -o FILE`."


def save_masks(masks: Masks, path: str | Path) -> None:
    """Write a mask file, whole or not at all."""
    vocabulary, alphabet = masks.vocabulary, masks.alphabet
    tensors = {
        "token_bytes": vocabulary.data,
        "token_offsets": vocabulary.offsets,
        "token_is_control": vocabulary.is_control,
        "token_class": masks.token_class,
        "class_kinds": np.packbits(masks.class_kinds, axis=1),
        "class_token_kind": masks.class_token_kind,
        "token_kind_is_ascii": masks.token_kind_is_ascii,
        "token_categories": np.array(list(masks.token_categories.values())),
        "units": alphabet.units,
        "completions": alphabet.completions,
        "character_categories": np.array(list(alphabet.categories.values())),
    }
    metadata = {
        "format": FORMAT,
        "version": str(VERSION),
        "fingerprint": vocabulary.fingerprint,
        "token_categories": json.dumps(list(masks.token_categories)),
        "character_categories": json.dumps(list(alphabet.categories)),
    }
    metadata["checksum"] = _checksum(tensors, metadata)
    write_atomically(path, safetensors.numpy.save(tensors, metadata))


def load_masks(path: str | Path, vocabulary: Vocabulary | None = None) -> Masks:
    """Read a mask file. Raises ValueError if it is damaged, or not for `vocabulary`."""
    tensors, metadata = _read(Path(path))
    alphabet = Alphabet(
        tensors["units"], _named(tensors, metadata, "character_categories"), tensors["completions"]
    )
    masks = Masks(
        vocabulary or _stored_vocabulary(tensors),
        alphabet,
        tensors["token_class"],
        np.unpackbits(tensors["class_kinds"], axis=1, count=alphabet.kinds).astype(bool),
        tensors["class_token_kind"],
        _named(tensors, metadata, "token_categories"),
        tensors["token_kind_is_ascii"],
    )
    if vocabulary is None:
        return masks
    if vocabulary.fingerprint != metadata["fingerprint"]:
        raise ValueError(
            f"The mask file {path} was made for another tokenizer (one of "
            f"{len(masks.token_class):,} ids; this one has {len(vocabulary):,}). {_REBUILD}"
        )
    # The two may differ in how many control tokens they end with; `Rules` fills those in.
    return replace(masks, token_class=masks.token_class[: len(vocabulary)])


def _read(path: Path) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    if not path.is_file():
        raise ValueError(f"There is no mask file at {path}.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise ValueError(f"{path} is a safetensors file, but not a mask file.")
            if metadata.get("version") != str(VERSION):
                raise ValueError(
                    f"The mask file {path} has format version {metadata.get('version')!r}, and "
                    f"this release reads version {VERSION}. Upgrade vllm-hangul-bias."
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError) as error:
        raise ValueError(f"{path} is cut short or not a mask file ({error}). {_REBUILD}") from None
    if metadata.pop("checksum", None) != _checksum(tensors, metadata):
        raise ValueError(f"The mask file {path} is damaged: its checksum is wrong. {_REBUILD}")
    return tensors, metadata


def _checksum(tensors: dict[str, np.ndarray], metadata: dict[str, str]) -> str:
    """The kernel indexes by these tables unchecked, so damage must not get as far as it."""
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, tensor.dtype.str, tensor.shape]).encode())
        digest.update(tensor.tobytes())
    return digest.hexdigest()


def _named(
    tensors: dict[str, np.ndarray], metadata: dict[str, str], key: str
) -> dict[str, np.ndarray]:
    return dict(zip(json.loads(metadata[key]), tensors[key], strict=True))


def _stored_vocabulary(tensors: dict[str, np.ndarray]) -> Vocabulary:
    data = tensors["token_bytes"].tobytes()
    tokens = [data[start:stop] for start, stop in pairwise(tensors["token_offsets"].tolist())]
    return Vocabulary(tokens, frozenset(np.flatnonzero(tensors["token_is_control"]).tolist()))
