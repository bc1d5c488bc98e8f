## A chain of elementwise layers: the epilogue alone, applied to the `Operand` that is this kernel's input.
<%inherit file="base.mako"/>
<%namespace name="stages" file="epilogue.mako"/>
<%! ids = ('vector', 'row') %>\
  const int column = ${run_start('vector', epilogue.width, epilogue.columns)};
  ${self.finish(stages.read(kernel), 'row', 'column')}
