"""Functions that only kernels call, compiled no further than LLVM IR.

Numba's `register_jitable` optimises such a function and makes machine code of it, does both again
in each function above it, and starts afresh for each set of flags that its callers have. Only the
copy in the kernel ever runs. Here a function is typed and lowered once for its argument types, and
LLVM's module passes and code generator see it only as a part of a kernel.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin


class _LinkedOnly(JITCodeLibrary):
    """A library to be linked into others, and never run."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@cache
def _lowered(body: Callable[..., Any], arguments: tuple[Any, ...], **options: Any) -> Any:
    flags = cpu_target.options.parse_as_flags(compiler.Flags(), {"nopython": True, **options})
    flags.no_compile = flags.no_cpython_wrapper = True
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _LinkedOnly(target.codegen(), body.__qualname__)
    return compiler.compile_extra(typing, target, body, arguments, None, flags, {}, library)


def define_callee(
    function: Callable[..., Any], body_for: Callable[..., Callable[..., Any]], **options: Any
) -> None:
    """In kernels, let `function` run what `body_for` picks by the types of the arguments."""

    class Typing(AbstractTemplate):
        key = function

        def generic(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
            parameters = inspect.signature(function)
            arguments = parameters.bind(*arguments, **named).args
            signature = _lowered(body_for(*arguments), arguments, **options).signature
            return signature.replace(pysig=parameters)

    infer_global(function, types.Function(Typing))

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = _lowered(body_for(*signature.args), signature.args, **options)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, signature, values)
