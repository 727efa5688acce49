"""What one mail's attachments may cost."""

MAX_FILES = 20  # opened for one mail, counting those inside other files
MAX_FILE_BYTES = 48 * 2**20  # as the file stands in the mail, and again once converted
MAX_CHARACTERS = 100_000  # taken from one document
MAX_PAGES = 20
CPU_SECONDS = 2.0  # for all the files of one mail
WALL_SECONDS = 30.0  # for one file, in case the converter hangs without using the processor
MEMORY_BYTES = 2**30
