"""Checks that every public item of one set of crates is in another, with the same types.

Usage: public_api.py RELEASED CURRENT, each a folder of rustdoc's JSON from one toolchain.

An item may move to another crate of the set if a `pub use` keeps its path, which is why this is not left to
cargo-semver-checks. A signature must stay exactly as it was, even where a wider one would do. Rustdoc does
not show the values of constants, or whether an `async fn`'s future is `Send`, so those are not compared.
"""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = Any
# An item's kind, and the path at which it is defined. Unlike an id, it means the same in every crate.
Key = tuple[str, str]
# Something that a user may rely on, and its form.
Fact = tuple[str, str]

# Protobuf's messages, enums and services are meant to grow, and with them the types made from them.
GENERATED = "convoy_proto::v1::"
# Stable Rust cannot name these.
UNSTABLE_TRAITS = {"Freeze", "StructuralPartialEq", "TrivialClone", "UnsafeUnpin"}


@dataclass(frozen=True)
class Item:
    crate: Json
    json: Json

    @property
    def kind(self) -> str:
        return str(next(iter(self.json["inner"])))

    @property
    def inner(self) -> Json:
        return self.json["inner"][self.kind]

    @property
    def name(self) -> str:
        return str(self.json["name"])

    @property
    def is_exhaustive(self) -> bool:
        return "non_exhaustive" not in self.json["attrs"]

    def children(self, ids: list[int | None]) -> list["Item"]:
        index = self.crate["index"]
        return [Item(self.crate, index[str(child)]) for child in ids if str(child) in index]


def key_of(crate: Json, item_id: int) -> Key:
    summary = crate["paths"].get(str(item_id), {"kind": "private", "path": []})
    return summary["kind"], "::".join(summary["path"])


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.crates = [json.loads(file.read_text()) for file in sorted(folder.glob("*.json"))]
        if not self.crates:
            sys.exit(f"error: {folder} has no rustdoc JSON")
        self.items = [Item(crate, item) for crate in self.crates for item in crate["index"].values()]
        self.definitions = {key_of(item.crate, item.json["id"]): item for item in self.items}
        self.exports: list[tuple[str, Item]] = []
        for crate in self.crates:
            root = Item(crate, crate["index"][str(crate["root"])])
            self.export(root.name, root)
        self.type_names: dict[Key, str] = {}

    def export(self, path: str, item: Item) -> None:
        self.exports.append((path, item))
        if item.kind == "module":
            for name, member in self.members(item):
                self.export(f"{path}::{name}", member)

    def members(self, parent: Item) -> Iterator[tuple[str, Item]]:
        """What a module or an enum offers under each name, through any `pub use`."""
        for child in parent.children(parent.inner.get("items") or parent.inner.get("variants", [])):
            if child.kind != "use":
                yield child.name, child
                continue
            local = child.children([child.inner["id"]])
            target = local[0] if local else self.definitions.get(key_of(child.crate, child.inner["id"]))
            if target and child.inner["is_glob"]:
                yield from self.members(target)
            else:
                yield child.inner["name"], target or child

    def name_types(self, released_paths: set[str]) -> None:
        """Names each type by a path that the release had, so that it has one name on both sides."""
        for path, item in sorted(self.exports, key=lambda export: export[0]):
            if path in released_paths:
                self.type_names.setdefault(key_of(item.crate, item.json["id"]), path)

    def render(self, crate: Json, value: Json) -> str:
        """Any part of a signature as text, without ids or the way that the source spelt its paths."""
        if isinstance(value, list):
            return "(" + ", ".join(self.render(crate, part) for part in value) + ")"
        if not isinstance(value, dict):
            return str(value)
        if "id" in value and "path" in value:
            key = key_of(crate, value["id"])
            arguments = self.render(crate, value["args"]) if value["args"] else ""
            return self.type_names.get(key, key[1]) + arguments
        if "resolved_path" in value:
            return self.render(crate, value["resolved_path"])
        if is_impl_parameter(value):
            # Its name is only the source's spelling of its bounds.
            return self.render(crate, value["kind"])
        parts = [f"{name}: {self.render(crate, part)}" for name, part in value.items() if part]
        return "{" + ", ".join(parts) + "}"

    def facts(self) -> set[Fact]:
        facts = {fact for path, item in self.exports for fact in self.describe(path, item)}
        for item in self.items:
            if item.kind == "impl":
                facts.update(self.describe_impl(item))
        return facts

    def describe(self, path: str, item: Item) -> Iterator[Fact]:
        inner = item.inner
        if item.kind == "struct_field":
            yield path, self.render(item.crate, inner)
            return
        form = {}
        if isinstance(inner, dict):
            form = {part: inner.get(part) for part in ("generics", "bounds", "type", "discriminant")}
        if item.kind == "function":
            form["inputs"] = [type_ for _, type_ in inner["sig"]["inputs"]]
            form["output"] = inner["sig"]["output"]
            form["async"] = inner["header"]["is_async"]
            if inner["header"]["is_const"]:
                yield path, "const"
        yield path, f"{item.kind} {self.render(item.crate, form)}"
        if item.kind in ("struct", "variant", "enum", "trait"):
            yield from self.describe_parts(path, item)

    def describe_parts(self, path: str, item: Item) -> Iterator[Fact]:
        """A type's fields, variants or methods, and the list of those that a user may have to write out."""
        if item.kind == "trait":
            parts = item.children(item.inner["items"])
            listed = sorted(part.name for part in parts if not is_provided(part))
            is_closed = True
        else:
            ids, has_private = part_ids(item)
            parts = item.children(ids)
            listed = [part.name for part in parts]
            if item.kind != "enum":
                listed.sort()
            is_closed = item.is_exhaustive and not has_private
        for part in parts:
            yield from self.describe(f"{path}::{part.name}", part)
        if is_closed and not path.startswith(GENERATED):
            yield f"{path} (as a whole)", f"exactly {listed}"

    def describe_impl(self, item: Item) -> Iterator[Fact]:
        inner = item.inner
        trait = inner["trait"]
        if inner["blanket_impl"] or inner["is_negative"] or (trait and trait["path"] in UNSTABLE_TRAITS):
            return
        owner = self.render(item.crate, inner["for"])
        members = item.children(inner["items"])
        if trait:
            owner = f"<{owner} as {self.render(item.crate, trait)}>"
            yield owner, f"impl {self.render(item.crate, inner['generics'])}"
            members = [member for member in members if member.kind == "assoc_type"]
        for member in members:
            yield from self.describe(f"{owner}::{member.name}", member)


def is_impl_parameter(value: dict[str, Json]) -> bool:
    """Whether this is the generic parameter that an `impl Trait` argument stands for."""
    match value:
        case {"kind": {"type": {"is_synthetic": True}}}:
            return True
        case _:
            return False


def is_provided(trait_item: Item) -> bool:
    default = {"function": "has_body", "assoc_const": "value", "assoc_type": "type"}[trait_item.kind]
    return bool(trait_item.inner[default])


def part_ids(item: Item) -> tuple[list[int | None], bool]:
    """The ids of a type's public fields or variants, and whether it has others."""
    if item.kind == "enum":
        return item.inner["variants"], item.inner["has_stripped_variants"]
    shape = item.inner["kind"]
    if isinstance(shape, str):
        return [], False
    if "tuple" in shape:
        return shape["tuple"], None in shape["tuple"]
    named = shape.get("plain") or shape["struct"]
    return named["fields"], named["has_stripped_fields"]


def main() -> None:
    released, current = (Workspace(Path(folder)) for folder in sys.argv[1:])
    released_paths = {path for path, _ in released.exports}
    released.name_types(released_paths)
    current.name_types(released_paths)
    promised = released.facts()
    offered = current.facts()
    broken = sorted(promised - offered)
    for subject, form in broken:
        now = [other for name, other in offered - promised if name == subject]
        print(f"{subject}\n    was {form}\n    now {' or '.join(now) or 'gone'}")
    summary = f"of {len(promised)} facts about the public items of {len(released.crates)} crates"
    if broken:
        sys.exit(f"error: {len(broken)} {summary} no longer hold")
    print(f"All {summary} still hold.")


if __name__ == "__main__":
    main()
