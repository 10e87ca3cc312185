"""CTransPath's stem. The rest of that network is timm's Swin-T."""

from typing import Any

from timm.layers import to_2tuple
from torch import Tensor, nn


class ConvStem(nn.Module):
    """Two strided convolutions in place of Swin's patch embedding, under the checkpoint's names."""

    def __init__(self, img_size: int | tuple[int, int], embed_dim: int, **_: Any) -> None:
        super().__init__()
        self.grid_size = tuple(side // 4 for side in to_2tuple(img_size))
        self.proj = nn.Sequential(
            *_halving(3, embed_dim // 8),
            *_halving(embed_dim // 8, embed_dim // 4),
            nn.Conv2d(embed_dim // 4, embed_dim, kernel_size=1),
        )
        self.norm = nn.LayerNorm(embed_dim)

    def forward(self, images: Tensor) -> Tensor:
        return self.norm(self.proj(images).permute(0, 2, 3, 1))


def _halving(channels_in: int, channels_out: int) -> list[nn.Module]:
    return [
        nn.Conv2d(channels_in, channels_out, kernel_size=3, stride=2, padding=1, bias=False),
        nn.BatchNorm2d(channels_out),
        nn.ReLU(inplace=True),
    ]
