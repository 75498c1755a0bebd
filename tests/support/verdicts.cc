#include "tests/support/verdicts.h"

namespace mlbpf::test {

int64_t BlocksJudged(const Json& site, const std::string& verdict) {
  return site.at("verdicts").at(verdict).at("blocks");
}

int64_t LostBlocks(const Json& site) {
  return BlocksJudged(site, "definitely_lost") + BlocksJudged(site, "indirectly_lost");
}

std::vector<Json> LeakingSites(const Json& process) {
  std::vector<Json> sites;
  for (const Json& site : process.at("sites")) {
    if (site.contains("verdicts") && LostBlocks(site) != 0) sites.push_back(site);
  }
  return sites;
}

int64_t LostBlocksIn(const Json& process, const std::string& function) {
  int64_t blocks = 0;
  for (const Json& site : function.empty() ? LeakingSites(process) : SitesIn(process, function)) {
    blocks += LostBlocks(site);
  }
  return blocks;
}

bool HasVerdicts(const Json& process) {
  for (const Json& site : process.at("sites")) {
    if (site.contains("verdicts")) return true;
  }
  return false;
}

}  // namespace mlbpf::test
