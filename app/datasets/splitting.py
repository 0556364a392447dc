"""Joins pictures of one patient or lesion into a group, and deals the groups into splits."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

from app.manifest import Split

SHARES = {Split.TRAIN: 0.8, Split.VALIDATION: 0.1, Split.TEST: 0.1}


def join_groups(identities: list[set[Hashable]]) -> list[int]:
    """For each picture, the first picture that any chain of shared identities links it to."""
    leader = list(range(len(identities)))
    first_with: dict[Hashable, int] = {}

    def root(index: int) -> int:
        while leader[index] != index:
            leader[index] = leader[leader[index]]
            index = leader[index]
        return index

    for index, shared in enumerate(identities):
        for identity in shared:
            earlier, later = sorted((root(index), root(first_with.setdefault(identity, index))))
            leader[later] = earlier
    return [root(index) for index in range(len(identities))]


def deal(groups: Iterable[tuple[str, str]], shares: dict[Split, float]) -> dict[str, Split]:
    """Takes each picture's group and diagnosis. A group is dealt with its rarest diagnosis."""
    diagnoses_of = defaultdict(list)
    for group, diagnosis in groups:
        diagnoses_of[group].append(diagnosis)
    frequency = Counter(diagnosis for diagnoses in diagnoses_of.values() for diagnosis in diagnoses)
    dealt: dict[str, Counter[Split]] = defaultdict(Counter)
    splits = {}
    for group in sorted(diagnoses_of, key=lambda name: hashlib.sha256(name.encode()).digest()):
        counts = dealt[min(diagnoses_of[group], key=lambda name: (frequency[name], name))]
        splits[group] = split = min((counts[split] / share, -share, split) for split, share in shares.items())[2]
        counts[split] += len(diagnoses_of[group])
    return splits
