#include "daemon/runner/protocol/wire.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

static bool send_message(int fd, message_type type, const void *payload, size_t size, int flags) {
    message_header header = {.version = WIRE_VERSION, .type = (uint16_t)type, .size = (uint32_t)size};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)payload, size}};
    while (parts[0].iov_len || parts[1].iov_len) {
        ssize_t sent = sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, flags | MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return false;
        for (struct iovec *part = parts; sent > 0; part++) {
            size_t done = (size_t)sent < part->iov_len ? (size_t)sent : part->iov_len;
            part->iov_base = (char *)part->iov_base + done;
            part->iov_len -= done;
            sent -= (ssize_t)done;
        }
    }
    return true;
}

bool wire_send(int fd, message_type type, const void *payload, size_t size) {
    return send_message(fd, type, payload, size, 0);
}

bool wire_try_send(int fd, message_type type, const void *payload, size_t size) {
    return send_message(fd, type, payload, size, MSG_DONTWAIT);
}

bool wire_read(int fd, void *out, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = recv(fd, (char *)out + done, size - done, 0);
        if (count == 0 || (count < 0 && errno != EINTR))
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

bool wire_read_payload(int fd, const message_header *header, void *out, size_t size) {
    size_t known = MIN(size, header->size);
    if (size > known)
        memset((char *)out + known, 0, size - known);
    bool is_whole = wire_read(fd, out, known);
    char ignored[256];
    for (size_t done = known; is_whole && done < header->size; done += sizeof ignored)
        is_whole = wire_read(fd, ignored, MIN(header->size - done, sizeof ignored));
    return is_whole;
}
