#pragma once

#include "lib/runtime/common/settings.h"

#define agent_settings runtime_settings
#define agent_settings_read runtime_settings_read
