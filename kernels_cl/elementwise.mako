## A chain of elementwise layers: the epilogue alone.
<%inherit file="base.mako"/>
<%namespace name="memory" file="memory.mako"/>
<%namespace name="stages" file="epilogue.mako"/>
  const int row = down, column = ${memory.start('across', epilogue.width, epilogue.columns)};
  ${self.finish(stages.read(input), 'row', 'column')}
