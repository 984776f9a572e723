/* Naming a plugin again costs no system call, also without a build id. */
#include "plugins.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static void warm_plugins_make_no_system_call(void)
{
    void *plugin = load("./one.so");
    for (int i = 0; i < 200; i++)
        check_named(NULL, frame_in(plugin, false), "inner_one", 100);
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    outwards_frame frame = frames[1];
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ COUNT(code), code }) == 0);
    check_named(NULL, frame, "inner_one", 100);
    _exit(0);
}

MAIN(CASE(warm_plugins_make_no_system_call))
