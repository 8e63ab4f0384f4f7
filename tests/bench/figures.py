"""A measured value and its target."""

from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True)
class Figure:
    """With no bound, it is only shown."""

    name: str
    value: float
    unit: str
    _: KW_ONLY
    at_least: float | None = None
    at_most: float | None = None
    under: float | None = None

    @property
    def met(self):
        return (
            (self.at_least is None or self.value >= self.at_least)
            and (self.at_most is None or self.value <= self.at_most)
            and (self.under is None or self.value < self.under)
        )

    def __str__(self):
        bounds = {"at least": self.at_least, "at most": self.at_most, "under": self.under}
        target = ", ".join(f"{word} {at:g}" for word, at in bounds.items() if at is not None)
        verdict = "" if not target else "ok" if self.met else "MISS"
        return f"  {verdict:4} {self.name:58} {self.value:9.2f} {self.unit:6} {target}".rstrip()
