#include "daemon/common/board.h"

#include <sys/mman.h>
#include <unistd.h>

void board_settings_init(struct board_settings *settings)
{
    *settings = (struct board_settings){.hang_seconds = 30, .cache_bytes = 1 << 30};
    quotas_init(&settings->quotas);
}

enum status board_map(int fd, struct board **board, struct failure *failure)
{
    void *pages = mmap(NULL, sizeof **board, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (pages == MAP_FAILED)
        return fail(failure, STATUS_SYSTEM, "cannot map the worker's board: %m");
    *board = pages;
    return STATUS_OK;
}

enum status board_create(const struct board_settings *settings, struct board **board, int *fd,
                         struct failure *failure)
{
    int made = memfd_create("kiln-board", MFD_CLOEXEC);
    if (made < 0)
        return fail(failure, STATUS_SYSTEM, "cannot make the worker's board: %m");
    enum status status = STATUS_OK;
    if (ftruncate(made, sizeof **board) != 0)
        status = fail(failure, STATUS_SYSTEM, "cannot size the worker's board: %m");
    if (!status)
        status = board_map(made, board, failure);
    if (status) {
        close(made);
        return status;
    }
    (*board)->settings = *settings;
    *fd = made;
    return STATUS_OK;
}

void board_unmap(struct board *board)
{
    if (board)
        munmap(board, sizeof *board);
}

static uint64_t bytes_in_use(const struct board_account *account)
{
    return account->buffer_bytes + account->workspace_bytes;
}

enum status board_check_memory(const struct board *board, uint32_t account,
                               const struct allowance *allowance, uint64_t bytes,
                               struct failure *failure)
{
    return allowance_check(allowance, bytes_in_use(&board->accounts[account]),
                           bytes_in_use(&board->total), bytes, failure);
}

struct suspect *board_find_suspect(struct board *board, fingerprint program)
{
    for (uint32_t i = 0; i < board->suspect_count && i < BOARD_SUSPECTS; i++) {
        if (board->suspects[i].program == program)
            return &board->suspects[i];
    }
    return NULL;
}
