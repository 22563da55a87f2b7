/// Everything needed to load and run a model. Custom operators and backends add
/// <linnet/extension.h>.
#pragma once

#include <linnet/data_type.h>
#include <linnet/image.h>
#include <linnet/interpreter.h>
#include <linnet/model_properties.h>
#include <linnet/quantize.h>
#include <linnet/runtime.h>
#include <linnet/session.h>
#include <linnet/session_options.h>
#include <linnet/shape.h>
#include <linnet/status.h>
#include <linnet/tensor.h>
#include <linnet/version.h>
