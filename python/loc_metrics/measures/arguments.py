"""What the arguments mean. Docstrings, the command's help and the reference share these texts."""

import inspect
import re
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

SHARED = {
    "data": "A frame, an Arrow stream, or paths: files, folders, globs or `lm.files(...)`.",
    "truth": "The column of true labels. Null is unannotated. Where rows may have several labels, "
    "it may also be one 0/1 column per label.",
    "prediction": "The column of predicted labels. Null is an abstention. Several columns are "
    "several models, and add the group `model`.",
    "score": "The column with the confidence in the prediction, which is not the probability of "
    "one class. Several models need one each.",
    "scores": "The score columns, each named after its label or mapped to from it; one column of "
    "vectors or of top-k lists; or one column for a Boolean or 0/1 truth.",
    "prefix": "What stands before the label in the names of the score columns, such as `prob_`. "
    "Alone, it takes all such columns of numbers.",
    "positions": "The label of each place in a vector of scores, or of 0s and 1s. A mapping such "
    "as `id2label` or `label2id` also gives integer labels their names.",
    "scores_by_model": "A score column for each model, or a mapping from each model's name to its "
    "`scores`. It adds the group `model`, paired by row.",
    "logits": "The scores are logits. Several get a softmax; one score, or those of a multi-label "
    "truth, a sigmoid.",
    "threshold": "The least score at which a label is predicted: a number, one for each label, or "
    "a result of `best_threshold`.",
    "at_least_one": "Predict the top label in rows where no score passes.",
    "thresholds": "Report at these scores, and not at every distinct one.",
    "group_by": "The columns whose groups are scored apart.",
    "labels": "The classes to report and average, in order. It drops no rows, and waives the "
    "checks for misspelt labels.",
    "weight": "The column of row weights; `n` for saved counts.",
    "separators": "The characters that stand between the labels of joined text.",
    "zero_division": "Count undefined values as 0 or 1. By default they are null, and averages "
    "skip them.",
    "executor": "A Dask client or another executor, whose workers count the files.",
    "storage_options": "Settings of the object store, such as its region.",
    "seed": "Makes the random draws repeat, on any number of threads.",
    "level": "How much an interval is to hold, such as 0.95.",
}
SECTION = re.compile(r"^Args:\n((?:(?: .*)?\n)+)", re.MULTILINE)
ENTRY = re.compile(r"^    \**(\w+): (.*(?:\n {5,}.*)*)", re.MULTILINE)


@dataclass(frozen=True)
class Documentation:
    prose: str
    arguments: dict[str, str]
    example: str

    @property
    def headline(self) -> str:
        return self.prose.partition("\n")[0]


def documentation(function: Callable[..., Any]) -> Documentation:
    text, prompt, example = ((inspect.getdoc(function) or "") + "\n").partition(">>>")
    entries = ENTRY.findall("".join(SECTION.findall(text)))
    arguments = {name: " ".join(meaning.split()) for name, meaning in entries}
    return Documentation(SECTION.sub("", text).strip(), arguments, (prompt + example).strip())


def documented(function: Function, family: Mapping[str, str] | None = None) -> Function:
    """Complete the docstring's `Args:` with the texts that functions share."""
    written = documentation(function)
    texts = {**SHARED, **(family or {}), **written.arguments}
    entries = [
        textwrap.fill(
            f"{name}: {texts[name]}", 96, initial_indent=" " * 4, subsequent_indent=" " * 8
        )
        for name in inspect.signature(function).parameters
        if name in texts
    ]
    parts = [written.prose, "\n".join(["Args:", *entries]), written.example]
    function.__doc__ = "\n\n".join(filter(None, parts))
    return function
