"""The window of a convolution or a pool."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .shapes import Shape


@dataclass(frozen=True)
class Window:
    """Each field has an entry for each spatial axis."""

    sizes: Shape
    strides: Shape
    dilations: Shape
    before: Shape
    after: Shape

    @classmethod
    def of(
        cls,
        sizes: Sequence[int],
        strides: Sequence[int] = (1,),
        dilations: Sequence[int] = (1,),
        before: Sequence[int] = (0,),
        after: Sequence[int] | None = None,
    ) -> Window:
        """A single entry serves every axis, and by default the padding is the same at both ends."""
        lists = [sizes, strides, dilations, before, before if after is None else after]
        window = cls(*(tuple(entries) * (len(sizes) if len(entries) == 1 else 1) for entries in lists))
        if any(len(entries) not in (1, len(sizes)) for entries in lists):
            raise ValueError(f"{window} needs {len(sizes)} entries in each list")
        if min((*sizes, *strides, *dilations)) < 1:
            raise ValueError(f"{window} needs sizes, strides and dilations of 1 or more")
        return window

    @property
    def spans(self) -> Shape:
        """The distance from a window's first element to just past its last."""
        return tuple(dilation * (size - 1) + 1 for size, dilation in zip(self.sizes, self.dilations, strict=True))

    def counts(self, image: Shape) -> Shape:
        """The number of windows on each spatial axis of an image [N, C, ...]."""
        if len(image) != len(self.sizes) + 2:
            raise ValueError(f"a window of {list(self.sizes)} does not suit an image of {list(image)}")
        axes = zip(image[2:], self.before, self.after, self.spans, self.strides, strict=True)
        return tuple((size + pre + post - span) // stride + 1 for size, pre, post, span, stride in axes)

    def rounded_up(self, image: Shape) -> Window:
        """With the padding that keeps a last, partial window, unless that would begin past the image."""
        after = []
        axes = zip(image[2:], self.before, self.after, self.spans, self.strides, strict=True)
        for size, pre, post, span, stride in axes:
            last_start = -((span - size - pre - post) // stride) * stride
            after.append(post if last_start >= size + pre else last_start + span - size - pre)
        return replace(self, after=tuple(after))
