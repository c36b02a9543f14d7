#pragma once

void test_tiles(void);
