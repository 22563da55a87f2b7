/* Linnet for C99, and for languages that call it. docs/api.md describes the behaviour, which is
 * that of the C++ classes of the same names.
 *
 * A function that can fail returns a status, and on failure leaves its results untouched. Handles
 * can be freed in any order, and freeing null does nothing. */
#ifndef LINNET_C_API_H
#define LINNET_C_API_H

#include <linnet/export.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct LinnetModel LinnetModel;
typedef struct LinnetOptions LinnetOptions;
typedef struct LinnetSession LinnetSession;

/* Later releases may add values. */
typedef int32_t LinnetStatus;
enum {
  LINNET_OK = 0,
  LINNET_INVALID_MODEL = 1,
  LINNET_UNSUPPORTED = 2,
  LINNET_BAD_INPUT = 3,
  LINNET_BAD_OPTION = 4,
  LINNET_OUT_OF_MEMORY = 5,
  LINNET_IO = 6,
  LINNET_CANCELLED = 7,
  LINNET_NOT_FINITE = 8,
  LINNET_INTERNAL = 9
};

/* The numbers are ONNX's. */
typedef int32_t LinnetType;
enum {
  LINNET_FLOAT32 = 1,
  LINNET_UINT8 = 2,
  LINNET_INT8 = 3,
  LINNET_UINT16 = 4,
  LINNET_INT16 = 5,
  LINNET_INT32 = 6,
  LINNET_INT64 = 7,
  LINNET_BOOL = 9,
  LINNET_FLOAT16 = 10,
  LINNET_FLOAT64 = 11,
  LINNET_UINT32 = 12,
  LINNET_UINT64 = 13,
  LINNET_BFLOAT16 = 16,
  LINNET_UINT4 = 21,
  LINNET_INT4 = 22
};

enum { LINNET_PRECISION_FP32, LINNET_PRECISION_FP16, LINNET_PRECISION_BF16 };
enum { LINNET_MEMORY_LOW, LINNET_MEMORY_NORMAL, LINNET_MEMORY_HIGH };
enum { LINNET_POWER_LOW, LINNET_POWER_NORMAL, LINNET_POWER_HIGH };

#define LINNET_MAX_RANK 12

/* A dense, row-major array in memory that belongs to someone else. */
typedef struct LinnetTensor {
  LinnetType type;
  int32_t rank;
  int64_t shape[LINNET_MAX_RANK];
  void* data;
} LinnetTensor;

/* An input or output as the model declares it. A rank or a size that can vary is -1. The name lasts
 * as long as the model's handle. */
typedef struct LinnetTensorInfo {
  const char* name;
  LinnetType type;
  int32_t rank;
  int64_t shape[LINNET_MAX_RANK];
} LinnetTensorInfo;

/* Text from a model, which lasts as long as the model's handle. A zero byte follows it, but it may
 * hold others, and need not be UTF-8. */
typedef struct LinnetText {
  const char* data;
  size_t size;
} LinnetText;

typedef struct LinnetModelProperties {
  LinnetText producer;
  LinnetText description;
  LinnetText domain;
  int64_t version;
  LinnetText graph_name;
  LinnetText graph_description;
} LinnetModelProperties;

LINNET_API const char* linnet_version(void);

/* The cause of this thread's last failure. It lasts until the thread's next one. */
LINNET_API const char* linnet_error_message(void);

LINNET_API LinnetStatus linnet_model_from_file(const char* path, LinnetModel** model);

/* Uses weights in place, from mappings of the model's files and of its sessions' weight caches.
 * None of those may change while they are in use. */
LINNET_API LinnetStatus linnet_model_from_mapped_file(const char* path, LinnetModel** model);

/* Copies the bytes. */
LINNET_API LinnetStatus linnet_model_from_buffer(const void* bytes, size_t size,
                                                 LinnetModel** model);

LINNET_API void linnet_model_free(LinnetModel* model);
LINNET_API size_t linnet_model_input_count(const LinnetModel* model);
LINNET_API size_t linnet_model_output_count(const LinnetModel* model);
LINNET_API LinnetStatus linnet_model_input(const LinnetModel* model, size_t index,
                                           LinnetTensorInfo* info);
LINNET_API LinnetStatus linnet_model_output(const LinnetModel* model, size_t index,
                                            LinnetTensorInfo* info);

LINNET_API LinnetStatus linnet_model_properties(const LinnetModel* model,
                                                LinnetModelProperties* properties);

/* The entries are in the order of their keys. */
LINNET_API size_t linnet_model_metadata_count(const LinnetModel* model);
LINNET_API LinnetStatus linnet_model_metadata(const LinnetModel* model, size_t index,
                                              LinnetText* key, LinnetText* value);

/* Writes a .lnn file. */
LINNET_API LinnetStatus linnet_model_save(const LinnetModel* model, const char* path);

LINNET_API LinnetStatus linnet_options_create(LinnetOptions** options);
LINNET_API void linnet_options_free(LinnetOptions* options);
LINNET_API LinnetStatus linnet_options_set_threads(LinnetOptions* options, int32_t threads);
LINNET_API LinnetStatus linnet_options_set_precision(LinnetOptions* options, int32_t precision);
LINNET_API LinnetStatus linnet_options_set_memory_mode(LinnetOptions* options, int32_t mode);
LINNET_API LinnetStatus linnet_options_set_power_mode(LinnetOptions* options, int32_t mode);
LINNET_API LinnetStatus linnet_options_set_memory_limit(LinnetOptions* options, size_t bytes);
LINNET_API LinnetStatus linnet_options_set_weight_cache(LinnetOptions* options, const char* folder);

/* Has a session hold an input from one run to the next, and replace it with an output. */
LINNET_API LinnetStatus linnet_options_add_state(LinnetOptions* options, const char* input,
                                                 const char* output);

/* Does so for each of a decoder's KV caches. */
LINNET_API LinnetStatus linnet_options_add_caches(LinnetOptions* options, const LinnetModel* model);

/* Has an output of [batch, tokens, ...] computed for the last token alone. */
LINNET_API LinnetStatus linnet_options_add_last_token_output(LinnetOptions* options,
                                                             const char* output);

/* `options` may be null. */
LINNET_API LinnetStatus linnet_session_create(const LinnetModel* model,
                                              const LinnetOptions* options,
                                              LinnetSession** session);
LINNET_API void linnet_session_free(LinnetSession* session);

/* Copies an input, and converts its type. */
LINNET_API LinnetStatus linnet_session_set_input(LinnetSession* session, size_t index,
                                                 const LinnetTensor* value);

/* These have every run use the caller's memory, which must stay valid. */
LINNET_API LinnetStatus linnet_session_bind_input(LinnetSession* session, size_t index,
                                                  const LinnetTensor* value);
LINNET_API LinnetStatus linnet_session_bind_output(LinnetSession* session, size_t index,
                                                   const LinnetTensor* buffer);

LINNET_API LinnetStatus linnet_session_run(LinnetSession* session);

/* The only call that may be made while another thread uses the session. */
LINNET_API void linnet_session_cancel(LinnetSession* session);

/* A result of the last run. Its elements are to be read only, and last until the next run. */
LINNET_API LinnetStatus linnet_session_output(const LinnetSession* session, size_t index,
                                              LinnetTensor* value);

LINNET_API LinnetStatus linnet_session_reset_state(LinnetSession* session);

/* A copy of a value of the state, which lasts until the next call of this. */
LINNET_API LinnetStatus linnet_session_copy_state(LinnetSession* session, const char* input,
                                                  LinnetTensor* value);

/* These count tokens. */
LINNET_API int64_t linnet_session_cache_length(const LinnetSession* session);
LINNET_API LinnetStatus linnet_session_truncate_cache(LinnetSession* session, int64_t length);
LINNET_API LinnetStatus linnet_session_reserve_cache(LinnetSession* session, int64_t length);

#ifdef __cplusplus
}
#endif

#endif
