/// Everything needed to generate text with a language model. Link with Linnet::text.
#pragma once

#include <linnet/text/chat.h>
#include <linnet/text/generator.h>
#include <linnet/text/language_model.h>
#include <linnet/text/sampler.h>
#include <linnet/text/tokenizer.h>
