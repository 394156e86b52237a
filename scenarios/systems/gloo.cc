// Two ranks on gloo's ibverbs transport. Usage: gloo CASE RANK.
#include <gloo/allreduce_ring.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/ibverbs/device.h>
#include <unistd.h>

#include <string>
#include <vector>

using Context = std::shared_ptr<gloo::Context>;

// Neither rank leaves before both are done.
static void meet(const Context &context)
{
    gloo::rendezvous::FileStore store(".");
    store.set("done" + std::to_string(context->rank), {'!'});
    store.wait({"done0", "done1"});
}

// Without `ends_early` it exits before gloo's destructors run.
static void reduce(const Context &context, bool ends_early)
{
    std::vector<int> numbers(1000, context->rank + 1);
    gloo::AllreduceRing<int> ring(context, {numbers.data()}, numbers.size());
    ring.run();
    if (numbers != std::vector<int>(1000, 3))
        abort();
    if (ends_early)
        return;
    meet(context);
    _exit(0);
}

// Rank 0 sends a word, and both wait for all that they have asked for.
static void send_word(const Context &context)
{
    int word = 7;
    auto &pair = context->getPair(1 - context->rank);
    if (context->rank == 0) {
        auto buffer = pair->createSendBuffer(0, &word, sizeof word);
        buffer->send();
        buffer->waitSend();
    } else {
        pair->createRecvBuffer(0, &word, sizeof word)->waitRecv();
    }
}

// gloo tells the peer of each receive buffer by a SEND.
static void make_buffers(const Context &context)
{
    static int words[12];
    auto &pair = context->getPair(1 - context->rank);
    std::vector<std::unique_ptr<gloo::transport::Buffer>> buffers;
    for (int &word : words)
        buffers.push_back(pair->createRecvBuffer(buffers.size(), &word, sizeof word));
    meet(context);
    _exit(0);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    std::string name = argv[1];
    auto device = gloo::transport::ibverbs::CreateDevice({.name = "", .port = 1, .index = 1});
    auto context = std::make_shared<gloo::rendezvous::Context>(atoi(argv[2]), 2);
    gloo::rendezvous::FileStore store(".");
    context->connectFullMesh(store, device);
    if (name == "reduce" || name == "ring")
        reduce(context, name == "ring");
    else if (name == "teardown")
        send_word(context);
    else if (name == "buffers")
        make_buffers(context);
    else
        return 2;
}
