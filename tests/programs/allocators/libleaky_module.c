// A Redis module whose command LEAKY.LOSE loses a block. Redis hands out its API by name.
#include <stddef.h>
#include <string.h>

typedef int (*Handler)(void* context, void** arguments, int count);

static void* (*allocate)(size_t size);
static int (*reply)(void* context, const char* text);

static int lose_block(void* context, void** arguments, int count) {
  memset(allocate(777), 1, 777);  // @lose
  return reply(context, "OK");
}

int RedisModule_OnLoad(void* context, void** arguments, int count) {
  int (*get_api)(const char* name, void* function) = *(void**)context;
  void (*describe)(void* context, const char* name, int version, int api_version);
  int (*create_command)(void* context, const char* name, Handler handler, const char* flags,
                        int first_key, int last_key, int key_step);
  get_api("RedisModule_Alloc", &allocate);
  get_api("RedisModule_ReplyWithSimpleString", &reply);
  get_api("RedisModule_SetModuleAttribs", &describe);
  get_api("RedisModule_CreateCommand", &create_command);
  describe(context, "leaky", 1, 1);
  return create_command(context, "leaky.lose", lose_block, "fast", 0, 0, 0);
}
