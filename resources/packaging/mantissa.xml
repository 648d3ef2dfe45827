<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-mantissa-project">
    <comment>Mantissa project</comment>
    <sub-class-of type="application/json"/>
    <icon name="mantissa"/>
    <glob pattern="*.mantissa"/>
  </mime-type>
  <mime-type type="application/x-mantissa-lesson">
    <comment>Mantissa lesson</comment>
    <sub-class-of type="application/json"/>
    <icon name="mantissa"/>
    <glob pattern="*.lesson"/>
  </mime-type>
  <mime-type type="application/x-keras-model">
    <comment>Keras model</comment>
    <sub-class-of type="application/zip"/>
    <glob pattern="*.keras"/>
  </mime-type>
  <mime-type type="application/x-pytorch-program">
    <comment>Exported PyTorch program</comment>
    <sub-class-of type="application/zip"/>
    <glob pattern="*.pt2"/>
  </mime-type>
</mime-info>
