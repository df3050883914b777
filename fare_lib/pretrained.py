"""Frozen backbones, fetched by name from the Hugging Face hub."""

import functools
import re

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from fare_lib.numerics import full_precision, without_tf32

#: The width of each backbone's output.
PRETRAINED = {"dinov2-small": 384, "resnet18": 512}
REPOSITORIES = {"dinov2-small": "facebook/dinov2-small", "resnet18": "timm/resnet18.a1_in1k"}
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
#: From the names in DINOv2's file to timm's, which saves depending on transformers.
DINOV2_NAMES = {
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.": "",
    r"^encoder\.layer": "blocks",
    r"attention\.output\.dense": "attn.proj",
    r"attention\.attention": "attn",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
    r"^layernorm": "norm",
}


@torch.no_grad()
def extract(backbone: str, images: Tensor) -> Tensor:
    """Map ``(b, 3, h, h)`` images in [0, 1] to ``(b, width)`` features, on their device.

    The work is done in float32 on every machine, since bfloat16 is off by a few per cent.
    """
    model = _model(backbone, images.shape[-1]).to(images.device)
    mean, std = images.new_tensor([IMAGENET_MEAN, IMAGENET_STD])[..., None, None]
    parts = ((images - mean) / std).float().split(32)  # small enough for the cache
    with full_precision(images.device), without_tf32():
        return torch.cat([model(part) for part in parts])


@functools.cache
def _model(backbone: str, size: int) -> nn.Module:
    import timm  # takes seconds to import

    if backbone == "resnet18":
        model = timm.create_model("resnet18")
        model.load_state_dict(_weights(backbone))
        model.fc = nn.Identity()
        return model.eval()
    if size % 14:
        raise ValueError(f"dinov2-small needs a size that is a multiple of 14, got {size}")
    model = timm.create_model("vit_small_patch14_dinov2", num_classes=0, img_size=size)
    state = _weights(backbone)
    for pattern, replacement in DINOV2_NAMES.items():
        state = {re.sub(pattern, replacement, name): value for name, value in state.items()}
    for name in [name for name in state if ".query." in name]:
        parts = [state.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        state[name.replace("query", "qkv")] = torch.cat(parts)
    del state["mask_token"]
    state["pos_embed"] = timm.layers.resample_abs_pos_embed(
        state["pos_embed"], [size // 14] * 2, antialias=False
    )
    model.load_state_dict(state)
    return model.eval()


def _weights(backbone: str) -> dict[str, Tensor]:
    from huggingface_hub import hf_hub_download  # warns on import in a notebook without widgets

    repository = REPOSITORIES[backbone]
    try:
        return load_file(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub's client has many error types of its own
        raise OSError(f"could not fetch {repository} from the Hugging Face hub: {error}") from error
