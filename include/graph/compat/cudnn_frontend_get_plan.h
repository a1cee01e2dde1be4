// <cudnn_frontend.h> has all that the frontend keeps here.
#pragma once

#include "cudnn_frontend.h"
