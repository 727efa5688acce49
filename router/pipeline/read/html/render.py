"""Writes the text that shows, keeping a stack of open elements and building no tree.

Each element is pushed and popped once, so time does not depend on nesting.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from router.kernels.compiled import inlined, kernel
from router.pipeline.read.html.scan import CLOSING, COMMENT, END, KIND, OPENING, START, TAG
from router.pipeline.read.html.tags import (
    FOREIGN_NOTE,
    INKED,
    LEGIBLE,
    NUMBERS,
    PRESENT,
    SEPARATES,
    TABLE_PART,
    TAG_COUNT,
    VISIBLE,
    VOID,
    Tags,
)

_SHOWN = PRESENT | VISIBLE | LEGIBLE | INKED
_TABLE, _TEMPLATE, _BR = NUMBERS["table"], NUMBERS["template"], NUMBERS["br"]
_SVG, _MATH = NUMBERS["svg"], NUMBERS["math"]
_SPACE, _LINE_FEED = b" \n"


class Stack(NamedTuple):
    """By depth, from 1. Depth 0 is the document."""

    tag: NDArray[np.int32]
    state: NDArray[np.int32]
    previous: NDArray[np.int32]  # the depth of the next open element of the same tag
    nearest: NDArray[np.int32]  # by tag: the depth of the innermost open one, or 0


@inlined
def _pop_to(stack: Stack, depth: int, kept: int) -> int:
    """Closes what is deeper than `kept`. Returns SEPARATES if any of it does."""
    separates = 0
    for level in range(depth, kept, -1):
        separates |= stack.state[level] & SEPARATES
        stack.nearest[stack.tag[level]] = stack.previous[level]
    return separates


@inlined
def _depth_after_implied_ends(stack: Stack, depth: int, tag: int, tags: Tags) -> int:
    floor = 0
    for index in range(tags.unless.shape[1]):
        if tags.unless[tag, index] >= 0:
            floor = max(floor, stack.nearest[tags.unless[tag, index]])
    for index in range(tags.ends.shape[1]):
        if tags.ends[tag, index] >= 0 and stack.nearest[tags.ends[tag, index]] > floor:
            depth = min(depth, stack.nearest[tags.ends[tag, index]] - 1)
    return depth


@inlined
def _state(parent: int, tag: int, traits: int, look: int) -> int:
    """`look` has the bits to set, and above them the bits to clear."""
    state = (parent & _SHOWN | traits & SEPARATES | look & 0xFF) & ~(look >> 8)
    if not state & PRESENT or tag == _TEMPLATE:
        return 0
    return state | SEPARATES if tag == _BR else state


@inlined
def _write(html: bytes, start: int, end: int, state: int, text: bytearray, used: int) -> int:
    if state & _SHOWN == _SHOWN:
        for offset in range(end - start):
            text[used + offset] = html[start + offset]
        return used + end - start
    # Invisible text still takes up room, and so does a space between words of no size.
    if state & PRESENT and start < end and (state & LEGIBLE or html[start] <= _SPACE):
        text[used] = _SPACE
        return used + 1
    return used


@kernel
def render(
    html: bytes,
    tags: Tags,
    tokens: NDArray[np.int32],
    looks: NDArray[np.int32],
    room: NDArray[np.int32],
    text: bytearray,
) -> int:
    """Fills `text` and returns its length. `looks` has one entry a token, or none at all."""
    stack = Stack(room[0], room[1], room[2], room[3])
    for tag in range(TAG_COUNT):
        stack.nearest[tag] = 0
    stack.state[0] = _SHOWN
    depth = used = position = 0
    for index in range(len(tokens)):
        used = _write(html, position, tokens[index, START], stack.state[depth], text, used)
        position, tag, kind = tokens[index, END], tokens[index, TAG], tokens[index, KIND]
        separates = 0
        if kind == CLOSING:
            opened = stack.nearest[tag]
            if opened > stack.nearest[_TABLE] or (opened and tags.traits[tag] & TABLE_PART):
                separates = stack.state[opened] & SEPARATES
                inner = _pop_to(stack, depth, opened - 1)
                separates |= inner & tags.traits[tag]
                depth = opened - 1
            elif stack.state[depth] & PRESENT:
                separates = tags.traits[tag] & SEPARATES
        elif kind != COMMENT:
            kept = _depth_after_implied_ends(stack, depth, tag, tags)
            separates = _pop_to(stack, depth, kept)
            depth = kept
            look = looks[index] if len(looks) else 0
            state = _state(stack.state[depth], tag, tags.traits[tag], look)
            if tags.traits[tag] & FOREIGN_NOTE and stack.nearest[_SVG] + stack.nearest[_MATH]:
                state = 0
            separates |= state & SEPARATES
            if kind == OPENING and not tags.traits[tag] & VOID:
                depth += 1
                stack.tag[depth], stack.state[depth] = tag, state
                stack.previous[depth], stack.nearest[tag] = stack.nearest[tag], depth
        if separates and used and text[used - 1] != _LINE_FEED:
            text[used] = _LINE_FEED
            used += 1
    return _write(html, position, len(html), stack.state[depth], text, used)
