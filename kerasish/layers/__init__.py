"""Layers: `Layer`, from which users derive their own, and the built-in ones."""

from typing import TYPE_CHECKING

from kerasish.lazy import load_on_first_use

if TYPE_CHECKING:
    from kerasish.layers import experimental
    from kerasish.layers.activation import ELU, Activation, LeakyReLU, PReLU, ReLU, Softmax
    from kerasish.layers.added import AddLoss, AddMetric
    from kerasish.layers.attention import AdditiveAttention, Attention
    from kerasish.layers.audio import MelSpectrogram, STFTSpectrogram
    from kerasish.layers.batch_normalization import BatchNormalization
    from kerasish.layers.convolution import (
        Conv1D,
        Conv1DTranspose,
        Conv2D,
        Conv2DTranspose,
        Conv3D,
        Conv3DTranspose,
        Convolution1D,
        Convolution1DTranspose,
        Convolution2D,
        Convolution2DTranspose,
        Convolution3D,
        Convolution3DTranspose,
    )
    from kerasish.layers.dense import Dense
    from kerasish.layers.depthwise import (
        DepthwiseConv1D,
        DepthwiseConv2D,
        SeparableConv1D,
        SeparableConv2D,
        SeparableConvolution1D,
        SeparableConvolution2D,
    )
    from kerasish.layers.einsum_dense import EinsumDense
    from kerasish.layers.embedding import Embedding, Masking, ReversibleEmbedding
    from kerasish.layers.global_pooling import (
        GlobalAveragePooling1D,
        GlobalAveragePooling2D,
        GlobalAveragePooling3D,
        GlobalAvgPool1D,
        GlobalAvgPool2D,
        GlobalAvgPool3D,
        GlobalMaxPool1D,
        GlobalMaxPool2D,
        GlobalMaxPool3D,
        GlobalMaxPooling1D,
        GlobalMaxPooling2D,
        GlobalMaxPooling3D,
    )
    from kerasish.layers.images.colours import (
        RandomBrightness,
        RandomColorDegeneration,
        RandomContrast,
        RandomErasing,
        RandomGaussianBlur,
        RandomGrayscale,
        RandomHue,
        RandomInvert,
        RandomPosterization,
        RandomSaturation,
        RandomSharpness,
        Solarization,
    )
    from kerasish.layers.images.histograms import (
        AutoContrast,
        ContrastLimitedAdaptiveHistogramEqualization,
        Equalization,
    )
    from kerasish.layers.images.mixing import CutMix, MixUp, Mosaic
    from kerasish.layers.images.policies import AugMix, Pipeline, RandAugment, RandomColorJitter
    from kerasish.layers.images.sizes import CenterCrop, RandomCrop, Resizing
    from kerasish.layers.images.warps import (
        RandomElasticTransform,
        RandomFlip,
        RandomPerspective,
        RandomRotation,
        RandomShear,
        RandomTranslation,
        RandomZoom,
    )
    from kerasish.layers.input_layer import Input, InputLayer
    from kerasish.layers.input_spec import InputSpec
    from kerasish.layers.keras_tensor import KerasTensor
    from kerasish.layers.lambda_layer import Identity, Lambda
    from kerasish.layers.layer import Layer
    from kerasish.layers.layer_normalization import LayerNormalization
    from kerasish.layers.merging import (
        Add,
        Average,
        Concatenate,
        Dot,
        Maximum,
        Minimum,
        Multiply,
        Subtract,
        add,
        average,
        concatenate,
        dot,
        maximum,
        minimum,
        multiply,
        subtract,
    )
    from kerasish.layers.multi_head import (
        GroupedQueryAttention,
        GroupQueryAttention,
        MultiHeadAttention,
    )
    from kerasish.layers.noise import (
        AlphaDropout,
        GaussianDropout,
        GaussianNoise,
        SpatialDropout1D,
        SpatialDropout2D,
        SpatialDropout3D,
    )
    from kerasish.layers.normalization import (
        GroupNormalization,
        RMSNormalization,
        UnitNormalization,
    )
    from kerasish.layers.pooling import (
        AdaptiveAveragePooling1D,
        AdaptiveAveragePooling2D,
        AdaptiveAveragePooling3D,
        AdaptiveMaxPooling1D,
        AdaptiveMaxPooling2D,
        AdaptiveMaxPooling3D,
        AveragePooling1D,
        AveragePooling2D,
        AveragePooling3D,
        AvgPool1D,
        AvgPool2D,
        AvgPool3D,
        MaxPool1D,
        MaxPool2D,
        MaxPool3D,
        MaxPooling1D,
        MaxPooling2D,
        MaxPooling3D,
    )
    from kerasish.layers.recurrent.conv_lstm import ConvLSTM1D, ConvLSTM2D, ConvLSTM3D
    from kerasish.layers.recurrent.gru import GRU, GRUCell
    from kerasish.layers.recurrent.lstm import LSTM, LSTMCell
    from kerasish.layers.recurrent.rnn import RNN, StackedRNNCells
    from kerasish.layers.recurrent.simple import SimpleRNN, SimpleRNNCell
    from kerasish.layers.recurrent.wrappers import Bidirectional, TimeDistributed
    from kerasish.layers.regularization import ActivityRegularization, Dropout
    from kerasish.layers.reshaping import Flatten, Permute, RepeatVector, Reshape
    from kerasish.layers.resizing import (
        Cropping1D,
        Cropping2D,
        Cropping3D,
        UpSampling1D,
        UpSampling2D,
        UpSampling3D,
        ZeroPadding1D,
        ZeroPadding2D,
        ZeroPadding3D,
    )
    from kerasish.layers.scaling import Normalization, Rescaling
    from kerasish.layers.spectral_normalization import SpectralNormalization
    from kerasish.layers.tabular.discretization import Discretization
    from kerasish.layers.tabular.encoding import CategoryEncoding
    from kerasish.layers.tabular.hashing import HashedCrossing, Hashing
    from kerasish.layers.tabular.lookup import IntegerLookup, StringLookup
    from kerasish.layers.tabular.text_vectorization import TextVectorization
    from kerasish.layers.wrapper import Wrapper
    from kerasish.serialization import deserialize, serialize

    __all__ = dir()
else:
    __getattr__, __dir__, __all__ = load_on_first_use(__name__, __file__)
