from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, TypeAlias, overload

frontend_version: str

class cudnnGraphNotSupportedError(Exception): ...

class _Indexable:
    def __index__(self) -> int: ...

class attention_implementation(_Indexable, Enum):
    AUTO = 0
    COMPOSITE = 1
    UNIFIED = 2

class behavior_note(_Indexable, Enum):
    RUNTIME_COMPILATION = 1
    REQUIRES_FILTER_INT8x32_REORDER = 2
    REQUIRES_BIAS_INT8x32_REORDER = 3
    SUPPORTS_CUDA_GRAPH_NATIVE_API = 4
    CUBLASLT_DEPENDENCY = 5

class build_plan_policy(_Indexable, Enum):
    HEURISTICS_CHOICE = 0
    ALL = 1

class convolution_mode(_Indexable, Enum):
    CONVOLUTION = 1
    CROSS_CORRELATION = 2

class data_type(_Indexable, Enum):
    NOT_SET = 0
    FLOAT = 1
    DOUBLE = 2
    HALF = 3
    INT8 = 4
    INT32 = 5
    INT8x4 = 6
    UINT8 = 7
    UINT8x4 = 8
    INT8x32 = 9
    BFLOAT16 = 10
    INT64 = 11
    BOOLEAN = 12
    FP8_E4M3 = 13
    FP8_E5M2 = 14
    FAST_FLOAT_FOR_FP8 = 15
    FP8_E8M0 = 16
    FP4_E2M1 = 17
    INT4 = 18
    COMPLEX_FP32 = 19
    COMPLEX_FP64 = 20
    BIT = 21
    INT16 = 22
    UINT16 = 23
    UINT32 = 24

class diagonal_alignment(_Indexable, Enum):
    TOP_LEFT = 0
    BOTTOM_RIGHT = 1

class heur_mode(_Indexable, Enum):
    A = 0
    B = 1
    FALLBACK = 2
    OPENSOURCE = 3

class knob_type(_Indexable, Enum):
    NOT_SET = 0
    SWIZZLE = 1
    TILE_SIZE = 2
    EDGE = 3
    MULTIPLY = 4
    SPLIT_K_BUF = 5
    TILEK = 6
    STAGES = 7
    REDUCTION_MODE = 8
    SPLIT_K_SLC = 9
    IDX_MODE = 10
    SPECFILT = 11
    KERNEL_CFG = 12
    WORKSPACE = 13
    TILE_CGA_M = 14
    TILE_CGA_N = 15
    BLOCK_SIZE = 16
    OCCUPANCY = 17
    ARRAY_SIZE_PER_THREAD = 18
    SPLIT_COLS = 19
    TILE_ROWS = 20
    TILE_COLS = 21
    LOAD_SIZE = 22
    CTA_COUNT = 23
    STREAM_K = 24
    SPLIT_P_SLC = 25
    TILE_M = 26
    TILE_N = 27
    WARP_SPEC_CFG = 28
    SWAP_AB = 29
    INPUT_TMA_ENABLE = 30
    OUTPUT_TMA_ENABLE = 31

class moe_grouped_matmul_mode(_Indexable, Enum):
    NONE = 1
    GATHER = 2
    SCATTER = 3

class norm_forward_phase(_Indexable, Enum):
    NOT_SET = 0
    INFERENCE = 1
    TRAINING = 2

class numerical_note(_Indexable, Enum):
    TENSOR_CORE = 1
    DOWN_CONVERT_INPUTS = 2
    REDUCED_PRECISION_REDUCTION = 3
    FFT = 4
    NONDETERMINISTIC = 5
    WINOGRAD = 6
    WINOGRAD_TILE_4x4 = 7
    WINOGRAD_TILE_6x6 = 8
    WINOGRAD_TILE_13x13 = 9
    STRICT_NAN_PROP = 10

class padding_mode(_Indexable, Enum):
    NOT_SET = 0
    EDGE_VAL_PAD = 1
    NEG_INF_PAD = 2
    ZERO_PAD = 3

class pointwise_mode(_Indexable, Enum):
    ADD = 1
    MUL = 2
    SQRT = 3
    MAX = 4
    MIN = 5
    RELU_FWD = 6
    TANH_FWD = 7
    SIGMOID_FWD = 8
    ELU_FWD = 9
    GELU_FWD = 10
    SOFTPLUS_FWD = 11
    SWISH_FWD = 12
    RELU_BWD = 13
    TANH_BWD = 14
    SIGMOID_BWD = 15
    ELU_BWD = 16
    GELU_BWD = 17
    SOFTPLUS_BWD = 18
    SWISH_BWD = 19
    ERF = 20
    IDENTITY = 21
    GELU_APPROX_TANH_BWD = 22
    GELU_APPROX_TANH_FWD = 23
    GEN_INDEX = 24
    BINARY_SELECT = 25
    EXP = 26
    LOG = 27
    NEG = 28
    MOD = 29
    POW = 30
    ABS = 31
    CEIL = 32
    COS = 33
    FLOOR = 34
    RSQRT = 35
    SIN = 36
    LOGICAL_NOT = 37
    TAN = 38
    SUB = 39
    ADD_SQUARE = 40
    DIV = 41
    CMP_EQ = 42
    CMP_NEQ = 43
    CMP_GT = 44
    CMP_GE = 45
    CMP_LT = 46
    CMP_LE = 47
    LOGICAL_AND = 48
    LOGICAL_OR = 49
    RECIPROCAL = 50
    HARD_SIGMOID_FWD = 51
    HARD_SWISH_FWD = 52
    ROUND = 53
    TRUNC = 54
    EXPM1 = 55
    LOG1P = 56
    ATAN2 = 57
    BITWISE_AND = 58
    BITWISE_OR = 59
    BITWISE_XOR = 60
    SHIFT_LEFT = 61
    SHIFT_RIGHT = 62

class reduction_mode(_Indexable, Enum):
    NOT_SET = 0
    ADD = 1
    MUL = 2
    MIN = 3
    MAX = 4
    AMAX = 5
    AVG = 6
    NORM1 = 7
    NORM2 = 8
    MUL_NO_ZEROS = 9

class resample_mode(_Indexable, Enum):
    AVGPOOL_EXCLUDE_PADDING = 1
    AVGPOOL_INCLUDE_PADDING = 2
    BILINEAR = 3
    NEAREST = 4
    MAXPOOL = 5

class reshape_mode(_Indexable, Enum):
    VIEW_ONLY = 1
    LOGICAL = 2

class rng_distribution(_Indexable, Enum):
    BERNOULLI = 1
    UNIFORM = 2
    NORMAL = 3

class scalar_type(_Indexable, Enum):
    RUNTIME_PARAM = 0
    COMPILE_TIME_CONST = 1

class scatter_mode(_Indexable, Enum):
    REPLACE = 0
    ADD = 1
    MUL = 2
    MIN = 3
    MAX = 4

class tensor_reordering(_Indexable, Enum):
    NONE = 0
    INT8x32 = 1
    F16x16 = 2
    F8_128x4 = 3

def backend_version() -> int: ...
def backend_version_string() -> str: ...
def get_last_error_string() -> str: ...
def versions() -> dict[str, str]: ...
def cache_info() -> dict[str, int]: ...
def set_cache_limit(entries: int) -> None: ...
def cuda_device_count() -> int: ...

class kernel_cache:
    def serialize(self) -> str: ...
    def deserialize(self, json: str, /) -> None: ...

class device_properties:
    def serialize(self) -> str: ...

def create_kernel_cache() -> kernel_cache: ...
@overload
def create_device_properties(device_id: int = 0) -> device_properties: ...
@overload
def create_device_properties(json_str: str) -> device_properties: ...

class tensor:
    def get_name(self) -> str: ...
    def set_name(self, value: str, /) -> tensor: ...
    def get_dim(self) -> list[int]: ...
    def set_dim(self, value: Sequence[int], /) -> tensor: ...
    def get_stride(self) -> list[int]: ...
    def set_stride(self, value: Sequence[int], /) -> tensor: ...
    def get_is_virtual(self) -> bool: ...
    def set_is_virtual(self, value: bool, /) -> tensor: ...
    def get_is_pass_by_value(self) -> bool: ...
    def set_is_pass_by_value(self, value: bool, /) -> tensor: ...
    def get_uid(self) -> int: ...
    def set_uid(self, value: int, /) -> tensor: ...
    def get_reordering_type(self) -> tensor_reordering: ...
    def set_reordering_type(self, value: tensor_reordering, /) -> tensor: ...
    def get_alignment(self) -> int: ...
    def set_alignment(self, value: int, /) -> tensor: ...
    def get_ragged_offset(self) -> tensor | None: ...
    def get_ragged_offset_multiplier(self) -> int: ...
    def set_ragged_offset_multiplier(self, value: int, /) -> tensor: ...
    def get_data_type(self) -> data_type: ...
    def set_data_type(self, data_type: object = ...) -> tensor: ...
    def set_output(self, value: bool, /) -> tensor: ...
    def set_ragged_offset(self, ragged_offset: tensor | None) -> tensor: ...
    def get_has_compile_time_constant(self) -> bool: ...
    def get_vector_count(self) -> int: ...
    def get_vector_dimension(self) -> int: ...
    def set_vector_count_and_dimension(self, count: int, dimension: int, /) -> tensor: ...

class knob:
    def __init__(self, knob_type: knob_type, max_value: int, min_value: int, stride: int) -> None: ...
    @property
    def type(self) -> knob_type: ...
    @property
    def max_value(self) -> int: ...
    @property
    def min_value(self) -> int: ...
    @property
    def stride(self) -> int: ...

class bound_graph:
    def __init__(self, graph: Graph, handle: Handle, pack: _Pack, workspace: object, /) -> None: ...
    def __call__(self) -> None: ...

# The rest is for the package's own use.

_Pack: TypeAlias = dict[Any, Any]
_Overrides: TypeAlias = tuple[Sequence[int], Sequence[Sequence[int]], Sequence[Sequence[int]]] | None
_Modifier: TypeAlias = Callable[[Graph, tensor], tensor] | None
_Tensor: TypeAlias = tensor

def describe_array(array: object, /) -> tuple[list[int], list[int], data_type, bool]: ...
def _get_data_ptr(array: object, /) -> int: ...

class Communicator:
    @staticmethod
    def adopt_mpi(handle: int, byte_size: int, /) -> Communicator: ...
    @staticmethod
    def adopt_nccl(address: int, /) -> Communicator: ...
    @staticmethod
    def join_nccl(rank: int, size: int, id: bytes, device_index: int, /) -> Communicator: ...
    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...

def make_nccl_id() -> bytes: ...

class Handle:
    communicator: Communicator
    is_cuda: bool
    device_index: int
    stream: int
    @staticmethod
    def cpu() -> Handle: ...
    @staticmethod
    def cuda(index: int, /) -> Handle: ...
    @staticmethod
    def current_cuda_device() -> int: ...
    def synchronize(self) -> None: ...

class Buffer:
    address: int
    def __init__(self, handle: Handle, byte_size: int, /) -> None: ...
    def copy_from_host(self, address: int, /) -> None: ...
    def copy_to_host(self, address: int, /) -> None: ...

class CausalConv1d:
    def __init__(
        self, batch: int, dim: int, length: int, width: int, type: data_type, activation: pointwise_mode, /
    ) -> None: ...
    def forward(self, handle: Handle, addresses: list[int], /) -> None: ...
    def backward(self, handle: Handle, addresses: list[int], gradient_type: data_type, /) -> None: ...

class Argument:
    tensor: _Tensor
    storage_type: data_type
    is_output: bool
    is_on_host: bool
    byte_size: int
    is_size_exempt: bool

class KernelInfo:
    index: int
    engine: str
    label: str
    nodes: str
    shapes: str

class KernelProfile(KernelInfo):
    first_equal_index: int
    time: float
    estimated_time: float
    byte_count: float
    operation_count: float
    floor_time: float
    share_of_floor: float

class Profile:
    device: str
    time: float
    floor_time: float
    kernels: list[KernelProfile]
    def table(self, most_rows: int) -> str: ...

class KernelCheck(KernelInfo):
    is_compared: bool
    is_different: bool
    finding: str

class CheckReport:
    kernels: list[KernelCheck]
    first_difference: KernelCheck | None
    def __bool__(self) -> bool: ...

class TracedTensor:
    uid: int
    path: bytes

class Graph:
    def set_name(self, name: str, /) -> Graph: ...
    def set_io_data_type(self, type: data_type, /) -> Graph: ...
    def set_intermediate_data_type(self, type: data_type, /) -> Graph: ...
    def set_compute_data_type(self, type: data_type, /) -> Graph: ...
    def set_dynamic_shape_enabled(self, is_enabled: bool, /) -> Graph: ...
    def set_override_shape_enabled(self, is_enabled: bool, /) -> Graph: ...
    def set_sm_count(self, count: int, /) -> Graph: ...
    def set_sm_version(self, version: int, /) -> Graph: ...
    def set_kernel_cache(self, cache: kernel_cache, /) -> Graph: ...
    def set_device_properties(self, properties: device_properties, /) -> None: ...
    def set_engines(self, filter: str, /) -> Graph: ...
    def set_allow_tf32(self, is_allowed: bool, /) -> Graph: ...
    def tensor(self, attributes: _Tensor, /) -> _Tensor: ...
    def scalar(self, value: float, type: data_type, kind: scalar_type, /) -> _Tensor: ...
    def tensor_like(self, other: _Tensor, name: str, /) -> _Tensor: ...
    def query_tensor_attributes_of_uid(self, uid: int, /) -> _Tensor: ...
    def tensors(self) -> list[_Tensor]: ...
    def arguments(self) -> list[Argument]: ...
    def add_node(
        self,
        operation: str,
        operands: list[_Tensor | None],
        compute_type: data_type,
        name: str,
        engines: str,
        inputs: dict[str, _Tensor],
        outputs: dict[str, _Tensor],
        extra_inputs: list[_Tensor],
        values: dict[str, int | float | list[int]],
        score_mod: _Modifier,
        score_mod_bprop: _Modifier,
        /,
    ) -> list[_Tensor | None]: ...
    def validate(self) -> None: ...
    def build_operation_graph(self, handle: Handle | None, /) -> None: ...
    def create_execution_plans(self, modes: Sequence[heur_mode], /) -> None: ...
    def create_execution_plan(self, engine: int, knobs: dict[knob_type, int], /) -> None: ...
    def check_support(self) -> None: ...
    def build_plans(self, policy: build_plan_policy, /) -> None: ...
    def build_plan_at_index(self, index: int, /) -> None: ...
    def get_execution_plan_count(self) -> int: ...
    def has_current_plans(self) -> bool: ...
    def get_selected_plan_index(self) -> int: ...
    def get_plan_name_at_index(self, index: int, /) -> str: ...
    def get_behavior_notes(self) -> list[behavior_note]: ...
    def get_behavior_notes_for_plan_at_index(self, index: int, /) -> list[behavior_note]: ...
    def get_numerical_notes_for_plan_at_index(self, index: int, /) -> list[numerical_note]: ...
    def explain(self) -> str: ...
    def explain_plan_at_index(self, index: int, /) -> str: ...
    def get_engine_count(self) -> int: ...
    def get_knobs_for_engine(self, engine: int, /) -> list[knob]: ...
    def get_engine_and_knobs_at_index(self, index: int, /) -> tuple[int, dict[knob_type, int]]: ...
    def get_autotune_workspace_size(self) -> int: ...
    def select_behavior_notes(self, notes: Sequence[behavior_note], /) -> Graph: ...
    def select_numeric_notes(self, notes: Sequence[numerical_note], /) -> Graph: ...
    def deselect_behavior_notes(self, notes: Sequence[behavior_note], /) -> Graph: ...
    def deselect_numeric_notes(self, notes: Sequence[numerical_note], /) -> Graph: ...
    def deselect_engines(self, names: Sequence[str], /) -> Graph: ...
    def deselect_workspace_greater_than(self, byte_size: int, /) -> Graph: ...
    def deselect_shared_mem_greater_than(self, byte_size: int, /) -> Graph: ...
    def key(self) -> int: ...
    def print(self) -> str: ...
    def parse(self, json: str, /) -> None: ...
    def serialize(self) -> bytes: ...
    def deserialize(self, handle: Handle, data: bytes, /) -> None: ...
    def save(self, path: bytes, /) -> None: ...
    def load(self, handle: Handle, path: bytes, /) -> None: ...
    def workspace_size(self, handle: Handle, plan: int | None, overrides: _Overrides, /) -> int: ...
    def given_buffers(self, pack: _Pack, /) -> list[tuple[Argument, Any]]: ...
    def check_host_buffers(self, pack: _Pack, /) -> list[tuple[int, int]]: ...
    def execute(
        self, handle: Handle, pack: _Pack, workspace: object, plan: int | None, overrides: _Overrides, /
    ) -> None: ...
    def execute_pointers(self, handle: Handle, pointers: int, count: int, workspace: int, /) -> None: ...
    def prepare(self, handle: Handle, constants: _Pack, /) -> None: ...
    def autotune(self, handle: Handle, pack: _Pack, workspace: object, /) -> None: ...
    def warmup(self, handle: Handle, /) -> None: ...
    def profile(self, handle: Handle, pack: _Pack, /) -> Profile: ...
    def check_kernels(self, handle: Handle, pack: _Pack, /) -> CheckReport: ...
    def trace(self, handle: Handle, pack: _Pack, folder: bytes, /) -> list[TracedTensor]: ...
    def to_dot(self, should_partition: bool, /) -> str: ...
    def to_svg(self, should_partition: bool, /) -> str: ...
    def workspace_to_svg(self) -> str: ...
    def populate_cuda_graph(self, handle: Handle, pack: _Pack, workspace: object, cuda_graph: int, /) -> None: ...
    def update_cuda_graph(self, handle: Handle, pack: _Pack, workspace: object, cuda_graph: int, /) -> None: ...
