// Correct code that keeps a protobuf message, whose fields point into the middle of their blocks.
#include <google/protobuf/descriptor.pb.h>

google::protobuf::SourceCodeInfo* kept;

int main() {
  kept = new google::protobuf::SourceCodeInfo;
  for (int i = 0; i < 100; ++i) {
    auto* location = kept->add_location();
    for (int step = 0; step <= i; ++step) location->add_path(step);
    location->set_leading_comments(std::string(i, 'x'));
  }
}
