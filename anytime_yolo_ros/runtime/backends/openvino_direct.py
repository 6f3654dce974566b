"""Asking OpenVINO for its direct convolution kernels, in place of those built on matrix products.

The latter correct each INT8 result for its padding, which is much of a narrow layer's time.
This matters only with AVX-512: on AVX2 the direct kernels are the default.
"""

from anytime_yolo_ros.runtime.offline_openvino import core, ov

_KEY = "primitives_priority_0"
# Python cannot make this attribute. It can only copy one that the model reader has made.
_MODEL_WITH_ATTRIBUTE = b"""<net version="11"><layers>
<layer id="0" name="input" type="Parameter" version="opset1">
  <data shape="" element_type="f32"/>
  <rt_info>
    <attribute name="primitives_priority" version="0" value="cpu:jit_avx512"/>
  </rt_info>
  <output><port id="0" precision="FP32"/></output>
</layer>
<layer id="1" name="output" type="Result" version="opset1"><input><port id="0"/></input></layer>
</layers><edges><edge from-layer="0" from-port="0" to-layer="1" to-port="0"/></edges></net>"""


def prefer_direct_kernels(model: ov.Model) -> None:
    """In place, for the padded convolutions that do not read the image."""
    source = core.read_model(_MODEL_WITH_ATTRIBUTE)
    priority = source.get_parameters()[0].get_rt_info()[_KEY]
    for node in model.get_ops():
        if node.get_type_name() == "Convolution":
            _, inputs, side, _ = node.get_input_shape(1)
            if side > 1 and inputs > 3:
                node.set_rt_info(priority, _KEY)
