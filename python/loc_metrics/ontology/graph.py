"""An ontology as integer arrays, and propagation up it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.ordering import run_lengths, run_starts, sort_rows, spread
from loc_metrics.core.sorting import sort
from loc_metrics.core.threads import run_tasks

# With 2^28 score ranks and a flag, these fill the 63 bits of a key.
MOST_TERMS = 1 << 22
BLOCK_PROTEINS = 1 << 12
BLOCK_ROWS = 1 << 16


@dataclass(frozen=True)
class Annotations:
    """Proteins and terms by number. A rank is an integer that rises with the score, if any."""

    protein: Array
    term: Array
    rank: Array

    def take(self, rows: Array | slice) -> "Annotations":
        return Annotations(self.protein[rows], self.term[rows], self.rank[rows])

    def blocks(self) -> Iterator["Annotations"]:
        """Runs of whole proteins, of bounded size; at least one."""
        ordered = Annotations(*sort_rows(self.protein, self.term, self.rank))
        protein, start = ordered.protein, 0
        while start < len(protein):
            last = protein[min(start + BLOCK_ROWS, len(protein)) - 1]
            last = min(int(last), int(protein[start]) + BLOCK_PROTEINS - 1)
            end = int(protein.searchsorted(protein.dtype.type(last), "right"))
            yield ordered.take(slice(start, end))
            start = end
        if len(protein) == 0:
            yield ordered


@dataclass(frozen=True)
class Graph:
    """Terms are numbered in layers, children before parents. Edges are sorted by parent."""

    namespace: Array
    namespaces: int
    is_root: Array
    layer_bounds: Array
    child: Array
    parent: Array

    @property
    def terms(self) -> int:
        return len(self.namespace)

    def propagate(self, block: Annotations, fill: bool = False, blank: int = -1) -> Annotations:
        """A block with its ancestors, each pair once, sorted by term and then protein.

        From the leaves up, each layer of terms copies its children's rows, and keeps the highest
        rank for each protein. With `fill`, a row that was given for the term itself wins, unless
        it has the rank `blank`. A row is packed into one integer,

            term | protein | whether it was given for this term (only with `fill`) | rank

        so that after one sort the last row of each pair is the one that wins.
        """
        first = int(block.protein[0]) if len(block.protein) else 0
        rank_bits = int(block.rank.max(initial=0)).bit_length()
        direct_flag = int(fill) << rank_bits
        protein_shift = rank_bits + fill
        term_shift = protein_shift + (int(block.protein.max(initial=0)) - first).bit_length()
        dtype: Any = np.uint32 if term_shift + self.terms.bit_length() <= 32 else np.uint64
        direct = block.term.astype(dtype) << term_shift
        direct |= (block.protein - first).astype(dtype) << protein_shift
        direct |= block.rank.astype(dtype)
        direct |= (block.rank != blank) * dtype(direct_flag)
        sort(direct)
        direct_bounds = direct.searchsorted(self.layer_bounds.astype(dtype) << term_shift)
        edge_bounds = self.parent.searchsorted(self.layer_bounds)
        # What a parent copies: all but the term and the flag.
        inherited_bits = ((1 << term_shift) - 1) ^ direct_flag
        # The finished rows, of which those of a term begin at its `start`.
        found, filled = np.empty(8 * len(direct), dtype), 0
        start, length = np.zeros((2, self.terms), np.intp)
        for layer in range(len(self.layer_bounds) - 1):
            edges = slice(edge_bounds[layer], edge_bounds[layer + 1])
            lengths = length[self.child[edges]]
            pulled = found.take(spread(start[self.child[edges]], lengths))
            pulled &= inherited_bits
            pulled |= np.repeat(self.parent[edges].astype(dtype) << term_shift, lengths)
            keys = np.append(pulled, direct[direct_bounds[layer] : direct_bounds[layer + 1]])
            sort(keys)
            is_last = np.ones(len(keys), bool)
            is_last[:-1] = (keys[1:] ^ keys[:-1]) >> protein_shift != 0
            keys = keys.compress(is_last)
            terms = np.arange(self.layer_bounds[layer], self.layer_bounds[layer + 1] + 1)
            bounds = keys.searchsorted(terms.astype(dtype) << term_shift)
            start[terms[:-1]], length[terms[:-1]] = filled + bounds[:-1], np.diff(bounds)
            if filled + len(keys) > len(found):
                found = np.append(found[:filled], np.empty(filled + len(keys), dtype))
            found[filled : filled + len(keys)] = keys
            filled += len(keys)
        found = found[:filled]
        return Annotations(
            ((found & inherited_bits) >> protein_shift).astype(np.int32) + first,
            (found >> term_shift).astype(np.int32),
            (found & ((1 << rank_bits) - 1)).astype(np.int32),
        )

    def pair_keys(self, annotations: Annotations) -> Array:
        """The propagated pairs as sorted integers, protein * terms + term."""

        def keys_of(block: Annotations) -> Array:
            full = self.propagate(block)
            return sort(full.protein.astype(np.int64) * self.terms + full.term)

        return np.concatenate(list(run_tasks(keys_of, annotations.blocks())))


def peel_layers(terms: int, child: Array, parent: Array) -> list[Array]:
    """Terms in layers, leaves first, from edges sorted by child. Cycles and all above stay out."""
    waiting = np.bincount(parent, minlength=terms)
    edge_start = child.searchsorted(np.arange(terms + 1))
    layers, layer = [], np.flatnonzero(waiting == 0)
    while len(layer):
        layers.append(layer)
        above = np.sort(
            parent[spread(edge_start[layer], edge_start[layer + 1] - edge_start[layer])]
        )
        starts = run_starts(above)
        layer = above[starts]
        waiting[layer] -= run_lengths(starts, len(above))
        layer = layer[waiting[layer] == 0]
    return layers


def term_on_cycle(is_left: Array, child: Array, parent: Array) -> int:
    """Each term that peeling left has such a child, so going down must come round."""
    below = dict(zip(parent[is_left[child]].tolist(), child[is_left[child]].tolist(), strict=True))
    term, seen = int(is_left.argmax()), set()
    while term not in seen:
        seen.add(term)
        term = below[term]
    return term
