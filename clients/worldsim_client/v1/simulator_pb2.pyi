from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Compression(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    COMPRESSION_NONE: _ClassVar[Compression]
    COMPRESSION_ZLIB: _ClassVar[Compression]
COMPRESSION_NONE: Compression
COMPRESSION_ZLIB: Compression

class Request(_message.Message):
    __slots__ = ("open", "reset", "step", "snapshot", "restore", "step_many", "say")
    OPEN_FIELD_NUMBER: _ClassVar[int]
    RESET_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOT_FIELD_NUMBER: _ClassVar[int]
    RESTORE_FIELD_NUMBER: _ClassVar[int]
    STEP_MANY_FIELD_NUMBER: _ClassVar[int]
    SAY_FIELD_NUMBER: _ClassVar[int]
    open: OpenRequest
    reset: ResetRequest
    step: StepRequest
    snapshot: SnapshotRequest
    restore: RestoreRequest
    step_many: StepManyRequest
    say: SayRequest
    def __init__(self, open: _Optional[_Union[OpenRequest, _Mapping]] = ..., reset: _Optional[_Union[ResetRequest, _Mapping]] = ..., step: _Optional[_Union[StepRequest, _Mapping]] = ..., snapshot: _Optional[_Union[SnapshotRequest, _Mapping]] = ..., restore: _Optional[_Union[RestoreRequest, _Mapping]] = ..., step_many: _Optional[_Union[StepManyRequest, _Mapping]] = ..., say: _Optional[_Union[SayRequest, _Mapping]] = ...) -> None: ...

class Response(_message.Message):
    __slots__ = ("open", "reset", "step", "snapshot", "restore", "error")
    OPEN_FIELD_NUMBER: _ClassVar[int]
    RESET_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOT_FIELD_NUMBER: _ClassVar[int]
    RESTORE_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    open: OpenResponse
    reset: ResetResponse
    step: StepResponse
    snapshot: SnapshotResponse
    restore: RestoreResponse
    error: Error
    def __init__(self, open: _Optional[_Union[OpenResponse, _Mapping]] = ..., reset: _Optional[_Union[ResetResponse, _Mapping]] = ..., step: _Optional[_Union[StepResponse, _Mapping]] = ..., snapshot: _Optional[_Union[SnapshotResponse, _Mapping]] = ..., restore: _Optional[_Union[RestoreResponse, _Mapping]] = ..., error: _Optional[_Union[Error, _Mapping]] = ...) -> None: ...

class Error(_message.Message):
    __slots__ = ("code", "message")
    class Code(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        CODE_UNSPECIFIED: _ClassVar[Error.Code]
        CODE_REFUSED: _ClassVar[Error.Code]
        CODE_FAILED: _ClassVar[Error.Code]
        CODE_ENDED: _ClassVar[Error.Code]
    CODE_UNSPECIFIED: Error.Code
    CODE_REFUSED: Error.Code
    CODE_FAILED: Error.Code
    CODE_ENDED: Error.Code
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    code: Error.Code
    message: str
    def __init__(self, code: _Optional[_Union[Error.Code, str]] = ..., message: _Optional[str] = ...) -> None: ...

class OpenRequest(_message.Message):
    __slots__ = ("num_envs", "world", "compression")
    NUM_ENVS_FIELD_NUMBER: _ClassVar[int]
    WORLD_FIELD_NUMBER: _ClassVar[int]
    COMPRESSION_FIELD_NUMBER: _ClassVar[int]
    num_envs: int
    world: str
    compression: Compression
    def __init__(self, num_envs: _Optional[int] = ..., world: _Optional[str] = ..., compression: _Optional[_Union[Compression, str]] = ...) -> None: ...

class OpenResponse(_message.Message):
    __slots__ = ("spec", "world", "idle_seconds", "takes_words")
    SPEC_FIELD_NUMBER: _ClassVar[int]
    WORLD_FIELD_NUMBER: _ClassVar[int]
    IDLE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    TAKES_WORDS_FIELD_NUMBER: _ClassVar[int]
    spec: Spec
    world: str
    idle_seconds: float
    takes_words: bool
    def __init__(self, spec: _Optional[_Union[Spec, _Mapping]] = ..., world: _Optional[str] = ..., idle_seconds: _Optional[float] = ..., takes_words: bool = ...) -> None: ...

class Spec(_message.Message):
    __slots__ = ("cameras", "action_low", "action_high", "state_dim", "fps", "max_episode_steps")
    CAMERAS_FIELD_NUMBER: _ClassVar[int]
    ACTION_LOW_FIELD_NUMBER: _ClassVar[int]
    ACTION_HIGH_FIELD_NUMBER: _ClassVar[int]
    STATE_DIM_FIELD_NUMBER: _ClassVar[int]
    FPS_FIELD_NUMBER: _ClassVar[int]
    MAX_EPISODE_STEPS_FIELD_NUMBER: _ClassVar[int]
    cameras: _containers.RepeatedCompositeFieldContainer[Camera]
    action_low: _containers.RepeatedScalarFieldContainer[float]
    action_high: _containers.RepeatedScalarFieldContainer[float]
    state_dim: int
    fps: float
    max_episode_steps: int
    def __init__(self, cameras: _Optional[_Iterable[_Union[Camera, _Mapping]]] = ..., action_low: _Optional[_Iterable[float]] = ..., action_high: _Optional[_Iterable[float]] = ..., state_dim: _Optional[int] = ..., fps: _Optional[float] = ..., max_episode_steps: _Optional[int] = ...) -> None: ...

class Camera(_message.Message):
    __slots__ = ("name", "height", "width")
    NAME_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    name: str
    height: int
    width: int
    def __init__(self, name: _Optional[str] = ..., height: _Optional[int] = ..., width: _Optional[int] = ...) -> None: ...

class Tensor(_message.Message):
    __slots__ = ("shape", "data", "compression")
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    COMPRESSION_FIELD_NUMBER: _ClassVar[int]
    shape: _containers.RepeatedScalarFieldContainer[int]
    data: bytes
    compression: Compression
    def __init__(self, shape: _Optional[_Iterable[int]] = ..., data: _Optional[bytes] = ..., compression: _Optional[_Union[Compression, str]] = ...) -> None: ...

class ResetRequest(_message.Message):
    __slots__ = ("envs", "starts")
    ENVS_FIELD_NUMBER: _ClassVar[int]
    STARTS_FIELD_NUMBER: _ClassVar[int]
    envs: _containers.RepeatedScalarFieldContainer[int]
    starts: _containers.RepeatedCompositeFieldContainer[Start]
    def __init__(self, envs: _Optional[_Iterable[int]] = ..., starts: _Optional[_Iterable[_Union[Start, _Mapping]]] = ...) -> None: ...

class Start(_message.Message):
    __slots__ = ("seed", "instruction", "pixels", "agent_pos", "actions", "first_frame")
    class PixelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
    class FirstFrameEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
    SEED_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTION_FIELD_NUMBER: _ClassVar[int]
    PIXELS_FIELD_NUMBER: _ClassVar[int]
    AGENT_POS_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    FIRST_FRAME_FIELD_NUMBER: _ClassVar[int]
    seed: int
    instruction: str
    pixels: _containers.MessageMap[str, Tensor]
    agent_pos: Tensor
    actions: Tensor
    first_frame: _containers.MessageMap[str, Tensor]
    def __init__(self, seed: _Optional[int] = ..., instruction: _Optional[str] = ..., pixels: _Optional[_Mapping[str, Tensor]] = ..., agent_pos: _Optional[_Union[Tensor, _Mapping]] = ..., actions: _Optional[_Union[Tensor, _Mapping]] = ..., first_frame: _Optional[_Mapping[str, Tensor]] = ...) -> None: ...

class ResetResponse(_message.Message):
    __slots__ = ("observations", "instructions")
    OBSERVATIONS_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    observations: Observations
    instructions: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, observations: _Optional[_Union[Observations, _Mapping]] = ..., instructions: _Optional[_Iterable[str]] = ...) -> None: ...

class StepRequest(_message.Message):
    __slots__ = ("envs", "actions")
    ENVS_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    envs: _containers.RepeatedScalarFieldContainer[int]
    actions: Tensor
    def __init__(self, envs: _Optional[_Iterable[int]] = ..., actions: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...

class StepResponse(_message.Message):
    __slots__ = ("observations", "reward", "success", "uncertainty", "last")
    OBSERVATIONS_FIELD_NUMBER: _ClassVar[int]
    REWARD_FIELD_NUMBER: _ClassVar[int]
    SUCCESS_FIELD_NUMBER: _ClassVar[int]
    UNCERTAINTY_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    observations: Observations
    reward: _containers.RepeatedScalarFieldContainer[float]
    success: _containers.RepeatedScalarFieldContainer[bool]
    uncertainty: _containers.RepeatedScalarFieldContainer[float]
    last: _containers.RepeatedScalarFieldContainer[bool]
    def __init__(self, observations: _Optional[_Union[Observations, _Mapping]] = ..., reward: _Optional[_Iterable[float]] = ..., success: _Optional[_Iterable[bool]] = ..., uncertainty: _Optional[_Iterable[float]] = ..., last: _Optional[_Iterable[bool]] = ...) -> None: ...

class StepManyRequest(_message.Message):
    __slots__ = ("envs", "actions")
    ENVS_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    envs: _containers.RepeatedScalarFieldContainer[int]
    actions: Tensor
    def __init__(self, envs: _Optional[_Iterable[int]] = ..., actions: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...

class SayRequest(_message.Message):
    __slots__ = ("envs", "commands")
    ENVS_FIELD_NUMBER: _ClassVar[int]
    COMMANDS_FIELD_NUMBER: _ClassVar[int]
    envs: _containers.RepeatedScalarFieldContainer[int]
    commands: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, envs: _Optional[_Iterable[int]] = ..., commands: _Optional[_Iterable[str]] = ...) -> None: ...

class SnapshotRequest(_message.Message):
    __slots__ = ("envs",)
    ENVS_FIELD_NUMBER: _ClassVar[int]
    envs: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, envs: _Optional[_Iterable[int]] = ...) -> None: ...

class SnapshotResponse(_message.Message):
    __slots__ = ("snapshots",)
    SNAPSHOTS_FIELD_NUMBER: _ClassVar[int]
    snapshots: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, snapshots: _Optional[_Iterable[bytes]] = ...) -> None: ...

class RestoreRequest(_message.Message):
    __slots__ = ("envs", "snapshots")
    ENVS_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOTS_FIELD_NUMBER: _ClassVar[int]
    envs: _containers.RepeatedScalarFieldContainer[int]
    snapshots: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, envs: _Optional[_Iterable[int]] = ..., snapshots: _Optional[_Iterable[bytes]] = ...) -> None: ...

class RestoreResponse(_message.Message):
    __slots__ = ("observations", "instructions", "steps", "success")
    OBSERVATIONS_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    SUCCESS_FIELD_NUMBER: _ClassVar[int]
    observations: Observations
    instructions: _containers.RepeatedScalarFieldContainer[str]
    steps: _containers.RepeatedScalarFieldContainer[int]
    success: _containers.RepeatedScalarFieldContainer[bool]
    def __init__(self, observations: _Optional[_Union[Observations, _Mapping]] = ..., instructions: _Optional[_Iterable[str]] = ..., steps: _Optional[_Iterable[int]] = ..., success: _Optional[_Iterable[bool]] = ...) -> None: ...

class Observations(_message.Message):
    __slots__ = ("pixels", "agent_pos")
    class PixelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
    PIXELS_FIELD_NUMBER: _ClassVar[int]
    AGENT_POS_FIELD_NUMBER: _ClassVar[int]
    pixels: _containers.MessageMap[str, Tensor]
    agent_pos: Tensor
    def __init__(self, pixels: _Optional[_Mapping[str, Tensor]] = ..., agent_pos: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
