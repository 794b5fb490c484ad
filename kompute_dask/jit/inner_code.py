"""Skip numba's optimisation of a kernel that only other kernels call, to shorten compiling.

Numba would optimise it and make machine code of it, and do both again within each of its callers. Doing so
only in the outermost kernel saves a third of the time, and gives code that is as fast.
"""

from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core import codegen, compiler, compiler_machinery, typed_passes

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


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _TypingWithViews(typed_passes.NopythonTypeInference):
    """Let a kernel that counts no references return a view of an array that it was given."""

    _name = "typing_with_views"

    def run_pass(self, state: Any) -> bool:
        context, state.targetctx = state.targetctx, state.targetctx.subtarget(enable_nrt=True)
        try:
            return super().run_pass(state)
        finally:
            state.targetctx = context


class InnerCompiler(compiler.Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _LinkedOnly(self.state.targetctx.codegen(), "inner kernel")
        self.state.library.enable_object_caching()

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        typing = {typed_passes.NopythonTypeInference: _TypingWithViews}
        pipeline.passes = [(typing.get(step, step), description) for step, description in pipeline.passes]
        pipeline.finalize()
        return [pipeline]
