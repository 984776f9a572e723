/* Runs `function` in a child, and checks each return against a shadow stack. For x86-64. */
#ifdef __cplusplus
extern "C"
#endif
void with_shadow_stack(void (*function)(void));
