// The whole of opgraph's interface. A program written for the cuDNN frontend includes compat/cudnn_frontend.h instead.
#pragma once

#include "graph/attention_attributes.h"
#include "graph/attributes.h"
#include "graph/buffer.h"
#include "graph/collective_attributes.h"
#include "graph/communicator.h"
#include "graph/graph.h"
#include "graph/handle.h"
#include "graph/inspection.h"
#include "graph/library.h"
#include "graph/norm_attributes.h"
#include "graph/op_attributes.h"
#include "graph/score_modifiers.h"
#include "graph/status.h"
#include "graph/tensor.h"
#include "graph/types.h"
