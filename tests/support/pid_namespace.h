// Tests that pick processes by name, watch all of them or reuse a pid must see only their own.
//
//   TEST(AllPids, ...) {
//     if (!InOwnPidNamespace()) return;
#pragma once

namespace mlbpf::test {

// Runs the current test again as the first process of a new PID namespace, where this gives true.
// Outside it gives false, and a failure inside fails the test.
bool InOwnPidNamespace();

// For a benchmark's main: starts it again in such a namespace, unless it is in one.
void EnterOwnPidNamespace(char** argv);

}  // namespace mlbpf::test
