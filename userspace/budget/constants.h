// Every constant of the budget, with its reason. Times are in seconds.
#pragma once

#include <cstdint>

namespace mlbpf {

// ---- What may be spent

// A trap can cost a real program more than it costs the loop that measured it, because caches are
// colder and stacks deeper. So only this part of the budget is spent.
inline constexpr double kSpentShare = 2.0 / 3;
// A quiet process can save up this many seconds of its budget, so that a short burst of calls does
// not cost it its probes.
inline constexpr double kBurstSeconds = 10;
// Every trap walks the probes of all processes at its address. This many others double its cost, as
// `./dev bench crowd` measures.
inline constexpr double kOthersThatDoubleATrap = 40;
// Putting probes on may take this share of one processor, so that many short processes cannot keep
// mlbpf busy. The burst is given in traps, so that it scales with the machine's speed.
inline constexpr double kAttachingShare = 0.0025;
inline constexpr double kAttachingBurstTraps = 6e5;
// A scan that takes no longer than this many traps is made for every snapshot.
inline constexpr double kFreeScanTraps = 2e5;
// Each recorded block takes about 100 bytes of the kernel's memory.
inline constexpr int64_t kMostRecordedBlocks = 2'000'000;

// ---- How many processes are probed at once

// With more, a trap would cost twice as much as it does alone.
inline constexpr int kMaxProbedWithMulti = 32;
// A perf uprobe takes 100 ms to close, one after another, and a process has up to about forty.
inline constexpr int kMaxProbedWithPerf = 8;
// This leaves one of the C library's probe slots for a window, or for a process that is replaced.
inline constexpr int kMaxProbedOnMips = 6;
// With so many, the service can still stop within 30 s after one more process has got its probes.
inline constexpr size_t kMostPerfProbes = 210;
// After mlbpf has run out of something, it tries one more process after this many seconds.
inline constexpr double kShortagePause = 3;

// ---- Who goes first

// Growth counts less and less over this many seconds, so that an old spurt loses its priority.
inline constexpr double kGrowthFadeSeconds = 600;
// The probes' own pages count as a few KiB of growth, so less than this is ignored.
inline constexpr double kLeastGrowthBytes = 64 << 10;
// A process keeps its probes for this long against an equal, so that it can show a slow leak. One
// that has not run for as long counts as asleep.
inline constexpr double kShortestTurn = 300;
// At most one process is displaced in this many seconds, since each change costs an attach.
inline constexpr double kRotationPause = 10;
// A busy or untraceable process is tried again after a pause that doubles between these two, so
// that one that stays so costs next to nothing.
inline constexpr double kFirstPause = 60;
inline constexpr double kLongestPause = 3600;
// Traps are counted for at most this long after a detach, which is more than the kernel needs.
inline constexpr double kSlowestDetach = 30;

// ---- Windows

// A window records for at least this many seconds of traps, so that it meets a rare leak.
inline constexpr double kLeastRecordingCost = 0.03;
// A process that calls the allocator slowly must not keep the others from their windows.
inline constexpr double kLongestRecording = 3;
// A scan that is cut off proves nothing, so a window may overdraw by this many times its estimate.
inline constexpr double kWindowOverdraft = 3;
// Until a window has shown better, a scan is taken to make two passes at 1.5 GB/s, with traps
// taking all of that time. With a lower estimate, a busy heap's first scan is often cut off.
inline constexpr double kFirstScanCostPerByte = 2 / 1.5e9;

// A recording is looked at this often, since every moment too long costs its target. The end of its
// scan can wait longer, because the scan takes the probes off by itself.
inline constexpr double kRecordingPollSeconds = 0.002;
inline constexpr double kScanPollSeconds = 0.02;

// A busy process saves for at most this long for an aimed window. Two of those, and three walks of
// a few GiB, then take about two minutes.
inline constexpr double kLongestSaving = 45;
// Probes trap until they are off, so an aimed window plans for this part of what it may spend.
inline constexpr double kPlannedShare = 0.8;
// A proving window is cheap if it takes no longer to save for. Others come only if they are needed.
inline constexpr double kCheapWindowSaving = 15;
// This many cheap ones may come before each aimed one.
inline constexpr int kProofsPerAim = 2;
// One that is to prove a likely site saves this many times its estimate, and may not overdraw.
inline constexpr double kSavingForProof = 2;

// ---- Page faults

// Their stacks get half of what the traps leave of a process's budget, and can save it for this
// long.
inline constexpr double kFaultShare = (1 - kSpentShare) / 2;
inline constexpr double kFaultBurstSeconds = 30;
// What these cost, in traps: a fault whose stack is walked, and any other fault or context switch.
inline constexpr double kTrapsPerWalkedFault = 1;
inline constexpr double kTrapsPerIdleEvent = 0.15;

// ---- Walks

// The first walks of processes that begin to grow are paid from an allowance of this many seconds,
// which starts full. This part of the machine's budget refills it.
inline constexpr double kWalkAllowance = 180;
inline constexpr double kFirstWalkShare = 0.25;
// Their later walks share this part. The rest is left for scans.
inline constexpr double kLaterWalkShare = 0.5;
// The first finds the loss, and each of the next two judges a window.
inline constexpr int kFirstWalks = 3;
// One walk takes no more of the allowance, so that a huge heap leaves some to the others.
inline constexpr double kMostOfAllowance = 30;
// Compilers and the like grow too. Until this age a process gets only the allowance's upper half.
inline constexpr double kYoungSeconds = 60;
// Most processes have ended by this age, and the others have started up.
inline constexpr double kLeastAgeForWalk = 5;
// The bounds of the pause before one of the first walks, and the least one before any later walk.
inline constexpr double kPauseBeforeFirstWalks = 5;
inline constexpr double kLongestPauseBeforeFirstWalks = 45;
inline constexpr double kPauseBeforeLaterWalks = 30;
// A heap that gains a twentieth in a second is being loaded, and a walk would miss much of it. The
// walk waits until that has stopped for the first time below, but no longer than the second.
inline constexpr double kLoadingShare = 0.05;
inline constexpr double kCalmSeconds = 2;
inline constexpr double kLongestLoading = 20;
// The other processes share this part of one processor's budget, and these seconds at the start.
inline constexpr double kRoutineWalkShare = 0.05;
inline constexpr double kRoutineAllowance = 10;
inline constexpr double kRoutinePause = 3600;
// A smaller process cannot have lost much, so it gets only this many seconds of that allowance.
inline constexpr int64_t kSmallProcessBytes = 1 << 20;
inline constexpr double kAllowanceOfSmall = 0.5;

// ---- Forks

// A child's traps cannot be counted. One that execs at once takes about this many.
inline constexpr double kTrapsPerFork = 500;
// A child that has not execed by this age is taken to be a worker, and loses its breakpoints.
inline constexpr double kSecondsToExec = 0.003;
// A child that has run for longer than this with breakpoints may have been slowed noticeably.
inline constexpr double kHarmlessChildSeconds = 0.005;
// Clearing breakpoints holds up every fork on the machine, so it gets at most this share of time.
inline constexpr double kClearingShare = 0.2;

}  // namespace mlbpf
