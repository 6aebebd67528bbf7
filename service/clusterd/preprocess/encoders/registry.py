"""Every kind of feature, by its name in the stored form. A column gets the first that accepts it."""

from clusterd.preprocess.encoders.base import Encoder
from clusterd.preprocess.encoders.category import CategoryEncoder
from clusterd.preprocess.encoders.number import NumberEncoder
from clusterd.preprocess.encoders.ordinal import OrdinalEncoder

ENCODERS: dict[str, type[Encoder]] = {
    encoder.kind: encoder for encoder in (NumberEncoder, OrdinalEncoder, CategoryEncoder)
}
