"""Skip numba's optimisation of a kernel that only other kernels call, to shorten compiling.

Numba would optimise it and make machine code of it, and do both again within each of its callers. Doing so
only in the outermost kernel saves a third of the time, and gives code that is as fast.
"""

from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core import codegen, compiler

_ENVIRONMENT = "_ZN08NumbaEnv"  # how the name begins of a variable that numba sets for each function


class _LinkedOnly(codegen.JITCodeLibrary):
    _codegen: Any
    _final_module: Any

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        """Keep the code for callers to link, and give the processor only the variables."""
        self._finalize_dynamic_globals()
        self._finalized = True
        variables = self._codegen._create_empty_module(self.name)
        for name in (variable.name for variable in self._get_module_for_linking().global_variables):
            if name.startswith(_ENVIRONMENT):
                slot = ir.GlobalVariable(variables, ir.IntType(8).as_pointer(), name)
                slot.linkage, slot.initializer = "common", ir.Constant(slot.value_type, None)
        self._final_module = llvm.parse_assembly(str(variables))
        super()._finalize_final_module()


class InnerCompiler(compiler.Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _LinkedOnly(self.state.targetctx.codegen(), "inner kernel")
        self.state.library.enable_object_caching()
