#include "analysis/frame_roles.h"

#include <memory>
#include <string>

#include "gtest/gtest.h"

namespace mlbpf::test::frame_roles_test {
namespace {

FrameRole Role(const std::string& function, const std::string& file = "",
               const std::string& module = "/srv/app") {
  return RoleOf({std::make_shared<Module>(Module{module, ""})}, {function, file});
}

TEST(FrameRoles, TheStandardLibraryIsKnownByItsFileItsSourceOrItsName) {
  EXPECT_EQ(Role("", "", "/lib/libc.so.6"), FrameRole::kLibrary);
  EXPECT_EQ(Role("push_back", "/usr/include/c++/12/bits/stl_vector.h"), FrameRole::kLibrary);
  for (const char* name :
       {"void std::vector<Job>::_M_realloc_insert<Job>(Job&&)", "alloc::raw_vec::finish_grow",
        "<T as alloc::string::ToString>::to_string",
        "<alloc::vec::Vec<T> as core::clone::Clone>::clone"})
    EXPECT_EQ(Role(name), FrameRole::kLibrary) << name;
  EXPECT_EQ(Role("strdup", "", "/lib/libc.so.6"), FrameRole::kWrapper);
}

TEST(FrameRoles, CodeThatOnlyLooksLikeItIsTheProgramsOwn) {
  for (const char* name : {"std::unique_ptr<Job> make_job<int>(int)", "core::Engine::start()",
                           "alloc::Pool::size() const", "<shop::Cart as core::clone::Clone>::clone",
                           "__alloc_skb", ""})
    EXPECT_EQ(Role(name), FrameRole::kOwn) << name;
  EXPECT_EQ(Role("core::start", "/src/engine.cc"), FrameRole::kOwn);
  EXPECT_EQ(Role("EVP_MD_CTX_new", "", "/lib/libcrypto.so.3"), FrameRole::kOwn);
}

}  // namespace
}  // namespace mlbpf::test::frame_roles_test
