# ctest reads this after it has discovered the tests. `./dev test` gives it two slots for each of two
# cores, because most tests spend much of their time waiting for the kernel or for an interval.

# These keep a core busy for long, so each takes two slots. They start first, so that none of them
# is left to run alone at the end.
set(busy_tests ${e2e_tests_TESTS} ${leak_tests_test_TESTS})
list(FILTER busy_tests INCLUDE REGEX
  "^(GeneratedPrograms|HealthyServer|Install|LeakTestExample|LiveScan|Nginx|NoOverflow|Progress|Redis|StockPrograms)\\.|^(Explain\\.Healthy|Inspect\\.Explains|KeepFreed\\.Keeps|Storage\\.Grows)")
# These only wait, but for long.
set(long_tests ${e2e_tests_TESTS})
list(FILTER long_tests INCLUDE REGEX "^(Explain|Descriptors\\.ThatRunOut|MovedCode\\.IsGivenThirty)")
foreach(test ${long_tests})
  set_tests_properties(${test} PROPERTIES COST 50)
endforeach()
foreach(test ${busy_tests} ${browser_tests_TESTS} ${boards_tests_TESTS})
  set_tests_properties(${test} PROPERTIES PROCESSORS 2 COST 100)
endforeach()
