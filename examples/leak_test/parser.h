#pragma once

// Whether `line` has the form KEY=VALUE, with a key that is not blank.
bool IsSetting(const char* line);
