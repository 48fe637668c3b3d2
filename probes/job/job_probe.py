"""Says what this interpreter has for a job, without importing or running any of it.

Arguments: the kind of script (file, module, or another word for neither), its name, and the launcher's package or
nothing. It prints a PythonView of facts/job/job_view.h. It must run on every Python that people train with.
"""

from __future__ import annotations

import ast
import glob
import hashlib
import importlib.machinery
import importlib.util
import json
import os
import re
import sys
import warnings
from typing import Any

LARGEST_SCRIPT = 16 << 20


def normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def text_of(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read(1 << 16)
    except OSError:
        return ""


def installed() -> dict[str, tuple[str, str]]:
    """The version of each package, and where its metadata is. The folders' names are far quicker than their files."""
    found: dict[str, tuple[str, str]] = {}
    for folder in sys.path:
        for path in sorted(glob.glob(os.path.join(glob.escape(folder), "*.*-info"))):
            name, _, version = os.path.splitext(os.path.basename(path))[0].partition("-")
            if not version:
                version = "".join(re.findall(r"(?m)^Version: (\S+)", text_of(path + "/PKG-INFO"))[:1])
            found.setdefault(normalised(name), (version.split("-py")[0], path))
    return found


def find_module(name: str) -> importlib.machinery.ModuleSpec | None:
    """importlib would import the packages above it."""
    first, *rest = name.split(".")
    if first in sys.modules and not getattr(sys.modules[first], "__spec__", None):
        return importlib.machinery.ModuleSpec(first, None)
    spec = importlib.util.find_spec(first) if first else None
    for part in rest:
        places = list(spec.submodule_search_locations or []) if spec else []
        spec = importlib.machinery.PathFinder.find_spec(part, places) if places else None
    return spec


def torch_version(packages: dict[str, tuple[str, str]]) -> str:
    spec = find_module("torch")
    if spec is None or not spec.origin:
        return ""
    # Only this has the build, as in 2.6.0+cpu.
    stated = re.findall(r"__version__ = ['\"](.+)['\"]", text_of(os.path.dirname(spec.origin) + "/version.py"))
    return str(stated[0]) if stated else packages.get("torch", ("of no known version", ""))[0]


def nccl_version(packages: dict[str, tuple[str, str]]) -> str:
    versions = [version for name, (version, _) in packages.items() if name.startswith("nvidia-nccl")]
    versions += [path.rsplit("-", 2)[1] for path in glob.glob(glob.escape(sys.prefix) + "/conda-meta/nccl-[0-9]*")]
    return versions[0] if versions else ""


def modules_of(statement: ast.AST) -> list[str]:
    if isinstance(statement, ast.Import):
        return [each.name.split(".")[0] for each in statement.names]
    is_absolute = isinstance(statement, ast.ImportFrom) and not statement.level
    return [str(getattr(statement, "module", "")).split(".")[0]] if is_absolute else []


def is_harmless(statement: ast.stmt) -> bool:
    """Whether it leaves alone where modules are found."""
    if isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef)):
        return True
    for node in ast.walk(statement):
        if isinstance(node, ast.Name) and node.id == "sys":
            return False
        if isinstance(node, ast.Call) and not re.search("'(environ|getenv|logging|warnings)'", ast.dump(node.func)):
            return False
    return isinstance(statement, (ast.Assign, ast.AnnAssign, ast.Expr, ast.Import, ast.ImportFrom))


def absent_modules(tree: ast.Module) -> list[str]:
    """Only before the script's first deed that could change where modules are found."""
    names: list[str] = []
    for statement in tree.body:
        if not is_harmless(statement):
            break
        for name in modules_of(statement):
            spec = find_module(name)
            if spec is None:
                names.append(name)
            elif os.path.dirname(spec.origin or "") in (sys.path[0], os.path.join(sys.path[0], name)):
                return names  # so could a module of its own
    return names


def script_file(kind: str, name: str) -> str:
    if kind == "file":
        return os.path.join(name, "__main__.py") if os.path.isdir(name) else name
    spec = find_module(name)
    if spec and spec.submodule_search_locations is not None:
        spec = find_module(name + ".__main__")
    return (spec.origin or name) if spec else ""


def describe_script(kind: str, name: str, packages: dict[str, tuple[str, str]]) -> dict[str, Any]:
    sys.path.insert(0, os.path.dirname(os.path.realpath(name)) if kind == "file" else os.getcwd())
    path = script_file(kind, name)
    if not os.path.exists(path):
        return {"script_state": "absent" if kind == "file" or not path else "found"}
    view: dict[str, Any] = {"script_state": "found"}
    if not os.path.isfile(path) or os.path.getsize(path) > LARGEST_SCRIPT:
        return view
    try:
        with open(path, "rb") as file:
            source = file.read()
        view["script_hash"] = hashlib.sha256(source).hexdigest()
        if path.endswith((".pyc", ".so")) or b"PK\x05\x06" in source:
            return view
        tree = ast.parse(source)
    except OSError as error:
        return {"script_state": "broken", "script_error": error.strerror}
    except (SyntaxError, ValueError) as error:
        # Its text is left out, since a line of a script can hold a secret.
        why = f"{type(error).__name__} in line {getattr(error, 'lineno', None) or 1}"
        return {**view, "script_state": "broken", "script_error": why}
    modules = {module for node in ast.walk(tree) for module in modules_of(node)}
    names = {normalised(module) for module in modules}
    view["imported"] = [
        package
        for package, (_, metadata) in packages.items()
        if package in names or modules.intersection(text_of(metadata + "/top_level.txt").split())
    ]
    return {**view, "absent_modules": sorted(set(absent_modules(tree)))[:16]}


def main(kind: str, name: str, launcher: str) -> None:
    warnings.simplefilter("ignore")
    packages = installed()
    view = describe_script(kind, name, packages) if kind in ("file", "module") else {}
    if launcher and not find_module(launcher):
        view["absent_modules"] = sorted({launcher, *view.get("absent_modules", [])})
    view.update(
        executable=sys.executable,
        version=sys.version.split()[0],
        torch_version=torch_version(packages),
        nccl_version=nccl_version(packages),
        packages={package: version for package, (version, _) in packages.items()},
    )
    print("\nddpdoctor-python " + json.dumps(view), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
