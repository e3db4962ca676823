"""SAM 2.1 (Ravi et al., 2024) as a `PromptModel`. Importing this module takes seconds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional
from transformers import Sam2VideoConfig, Sam2VideoModel, initialization
from transformers.models.sam2_video.modeling_sam2_video import get_1d_sine_pe

from cogan.errors import CoganError
from cogan.prompts.crops import INPUT_SIZE

STRIDE = 16  # input pixels for each token
MEAN, STANDARD_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
MASK_LOGIT = 4.0  # inside a region that is given as a prompt; its negative outside
NOT_A_POINT = -1


@dataclass(frozen=True, eq=False)
class Embedding:
    """Feature maps (1, channel, row, column) at strides 4 and 8, and at `STRIDE`."""

    fine_features: list[Tensor]
    features: Tensor


@dataclass(frozen=True, eq=False)
class Memory:
    """An image with its mask, as (token, 1, channel), and SAM's object pointer (1, channel)."""

    tokens: Tensor
    positions: Tensor
    pointer: Tensor


class Sam:
    """The model with the weights at `weights_path`, on the CPU. Any thread may call it."""

    def __init__(self, weights_path: Path) -> None:
        # The default configuration is the tiny model's, so nothing is requested from the hub.
        config = Sam2VideoConfig(attn_implementation="sdpa")
        config.memory_attention_rope_feat_sizes = [INPUT_SIZE // STRIDE] * 2
        with initialization.no_init_weights():
            self._model = Sam2VideoModel(config).eval().requires_grad_(False)
        try:
            self._model.load_state_dict(load_file(weights_path))
        except (OSError, RuntimeError, SafetensorError) as error:
            raise CoganError(
                f"{weights_path} is damaged. Delete it, then download the prompt model again."
            ) from error

    def encode_image(self, image: np.ndarray) -> Embedding:
        model = self._model
        mean, deviation = (torch.tensor(v)[:, None, None] for v in (MEAN, STANDARD_DEVIATION))
        outputs = model.vision_encoder(((torch.tensor(image) - mean) / deviation)[None])
        stride_4, stride_8, features = outputs.fpn_hidden_states
        decoder = model.mask_decoder
        return Embedding([decoder.conv_s0(stride_4), decoder.conv_s1(stride_8)], features)

    def predict_logits(
        self,
        embedding: Embedding,
        points: np.ndarray,
        labels: np.ndarray,
        region: np.ndarray | None,
    ) -> np.ndarray:
        mask_logits = None if region is None else (2 * region - 1) * MASK_LOGIT
        features = embedding.features + self._model.no_memory_embedding.view(1, -1, 1, 1)
        is_ambiguous = len(points) == 1 and region is None
        logits, _, _ = self._decode(embedding, features, is_ambiguous, points, labels, mask_logits)
        return logits.numpy()

    def encode_memory(self, embedding: Embedding, region: np.ndarray) -> Memory:
        _, pointer, _ = self._decode(
            embedding, embedding.features, False, mask_logits=(2 * region - 1) * MASK_LOGIT
        )
        return self._build_memory(embedding, torch.tensor(region), pointer, bool(region.any()))

    def track_region(
        self,
        embedding: Embedding,
        source_memories: Sequence[Memory],
        recent_memories: Sequence[Memory],
    ) -> tuple[np.ndarray, Memory]:
        features = self._attend_to_memories(embedding.features, source_memories, recent_memories)
        candidates, pointer, is_present = self._decode(embedding, features, True)
        logits = candidates[0] if is_present else torch.full_like(candidates[0], -1024)
        probabilities = _resize(logits, INPUT_SIZE)[0, 0].sigmoid()
        return logits.numpy(), self._build_memory(embedding, probabilities, pointer, is_present)

    def _decode(
        self,
        embedding: Embedding,
        features: Tensor,
        is_ambiguous: bool,
        points: np.ndarray | None = None,
        labels: np.ndarray | None = None,
        mask_logits: np.ndarray | None = None,
    ) -> tuple[Tensor, Tensor, bool]:
        """Return the ranked candidates, the best one's pointer, and whether there is an object."""
        model, size = self._model, features.shape[-1]
        if points is None or labels is None:
            points, labels = np.zeros((1, 2)), np.array([NOT_A_POINT])
        coordinates = points[:, ::-1] * model.prompt_encoder.input_image_size - 0.5
        sparse, dense = model.prompt_encoder(
            torch.tensor(coordinates, dtype=torch.float32)[None, None],
            torch.tensor(labels)[None, None],
            None,
            None if mask_logits is None else _resize(torch.tensor(mask_logits), 4 * size),
        )
        centers = (torch.arange(size) + 0.5) / size
        grid = torch.stack(torch.meshgrid(centers, centers, indexing="xy"), dim=-1)
        logits, scores, tokens, object_logit = model.mask_decoder(
            image_embeddings=features,
            image_positional_embeddings=model.shared_image_embedding(grid).permute(2, 0, 1)[None],
            sparse_prompt_embeddings=sparse,
            dense_prompt_embeddings=dense[..., :size, :size],
            multimask_output=is_ambiguous,
            high_resolution_features=embedding.fine_features,
        )
        order = scores[0, 0].argsort(descending=True)
        pointer = model.object_pointer_proj(tokens[0, :, order[0]])
        return logits[0, 0, order], pointer, bool(object_logit > 0)

    def _build_memory(
        self, embedding: Embedding, probabilities: Tensor, pointer: Tensor, is_present: bool
    ) -> Memory:
        model, config = self._model, self._model.config
        mask = _resize(probabilities, INPUT_SIZE) * config.sigmoid_scale_for_mem_enc
        features, positions = model.memory_encoder(
            embedding.features, mask + config.sigmoid_bias_for_mem_enc
        )
        tokens = _flatten_tokens(features)
        if not is_present:
            tokens = tokens + model.occlusion_spatial_embedding_parameter
            pointer = model.no_object_pointer
        return Memory(tokens, _flatten_tokens(positions), pointer)

    def _attend_to_memories(
        self, features: Tensor, sources: Sequence[Memory], recents: Sequence[Memory]
    ) -> Tensor:
        model, memories = self._model, [*sources, *recents]
        # SAM encodes a memory's age in frames, and reserves the last code for the sources.
        age_codes = [-1] * len(sources) + list(range(len(recents)))
        positions = [
            memory.positions + model.memory_temporal_positional_encoding[code]
            for memory, code in zip(memories, age_codes, strict=True)
        ]
        ages = torch.tensor([len(recents) + 1] * len(sources) + list(range(1, len(recents) + 1)))
        pointer_positions = model.temporal_positional_encoding_projection_layer(
            get_1d_sine_pe(
                ages / (model.config.max_object_pointers_in_encoder - 1), model.hidden_dim
            )
        ).repeat_interleave(model.hidden_dim // model.mem_dim, dim=0)[:, None]
        pointers = torch.cat([memory.pointer for memory in memories]).view(-1, 1, model.mem_dim)
        image_positions = model.vision_encoder.neck.position_encoding(
            features.shape, features.device, features.dtype
        )
        attended = model.memory_attention(
            _flatten_tokens(features),
            torch.cat([*(memory.tokens for memory in memories), pointers]),
            _flatten_tokens(image_positions),
            torch.cat([*positions, pointer_positions]),
            len(pointers),
        )
        return attended.squeeze(1).transpose(1, 2).reshape(features.shape)


def _flatten_tokens(feature_map: Tensor) -> Tensor:
    return feature_map.flatten(2).permute(2, 0, 1)


def _resize(values: Tensor, size: int) -> Tensor:
    """Return `values` (row, column) as (1, 1, `size`, `size`)."""
    return functional.interpolate(values[None, None].float(), size, mode="bilinear", antialias=True)
