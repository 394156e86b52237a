/* The native methods of Writes.java. */
#include "connect.h"
#include <jni.h>

#define METHOD(name, ...) \
    JNIEXPORT void Java_Writes_##name(__attribute__((unused)) JNIEnv *java, __attribute__((unused)) jclass class, ##__VA_ARGS__)

static int tcp, words[2];
static struct connection c;

METHOD(connect, jstring server)
{
    tcp = tcp_open(server ? (*java)->GetStringUTFChars(java, server, NULL) : NULL);
    c = connect_to_peer(tcp, register_memory(open_nic(0), words, sizeof words), 4, 4);
}

METHOD(write, jint value)
{
    words[0] = value;
    post_send(&c, IBV_WR_RDMA_WRITE, 0, words, sizeof *words, sizeof *words);
    wait_for_completion(&c);
}

METHOD(finish) { tcp_barrier(tcp); }
